"""The repo's trash: slimming, expiry, and what clients ask of its entries. An entry has one job at a time."""

import functools

from crewd.collect.trash import Entry
from crewd.daemon.repo.lifecycle import fetches, sweeps
from crewd.daemon.repo.orders import Act, Failure, Restore, Restored, Shrink, Shrunk, Tidy
from crewd.daemon.repo.snapshot import Snapshot
from crewd.daemon.repo.state import TrashRequest, Tree
from crewd.daemon.repo.turn import Turn
from crewd.store.records import Phase, Record


def ask(turn: Turn, request: TrashRequest) -> None:
    turn.state.trash_requests += (request,)


def catch_up(turn: Turn) -> None:
    """`crewctl force-gc` expires what is due even when `gc.auto` is off, and tries again whatever has failed."""
    turn.state.expiry_asked_at = turn.world.now
    turn.state.failed_lately.clear()


def has_caught_up(snapshot: Snapshot, now: float) -> bool:
    """Whether only the slimming of newer entries is left to do."""
    jobs, oldest_kept = snapshot.running.values(), now - snapshot.settings.gc.keep_trash
    expiring = any(isinstance(job, Shrink) and job.entry.removed_at < oldest_kept for job in jobs)
    return not expiring and not any(isinstance(job, Tidy | Act) for job in jobs)


def is_slim(snapshot: Snapshot) -> bool:
    return all(entry.holdings or id in snapshot.entry_troubles for id, entry in snapshot.entries.items())


def start_jobs(turn: Turn) -> None:
    state = turn.state
    if sweeps.is_recovering(turn):
        return
    requests, state.trash_requests = state.trash_requests, ()
    for request in requests:
        _serve(turn, request)
    if turn.is_running(Act):
        return  # a client may be waiting for those, and nobody waits for these
    if state.view and not turn.is_running(Restore) and turn.take_wish("tidy"):
        turn.start(Tidy("tidy", turn.snapshot(), state.view, state.stand_ins))
        state.stand_ins = ()
    if state.view is None and state.watched:
        return
    snapshot = functools.cache(turn.snapshot)
    for id, entry in state.entries.items():
        if id in state.running or id in state.failed_lately:
            continue
        if entry.stage == "emptying":
            turn.start(Shrink(id, snapshot(), entry, "empty"))
        elif _may_expire(turn, entry):
            turn.start(Shrink(id, snapshot(), entry, "expire"))
        elif entry.stage == "removed":
            turn.start(Shrink(id, snapshot(), entry, "slim"))


def _may_expire(turn: Turn, entry: Entry) -> bool:
    state = turn.state
    if not (state.view and state.config.gc_enabled) or turn.world.paused:
        return False
    as_of = turn.world.now if state.settings.gc.auto else state.expiry_asked_at
    return fetches.is_past_expiry(turn, entry, as_of) and fetches.has_tried_lately(turn, entry)


def _serve(turn: Turn, request: TrashRequest) -> None:
    state, entry = turn.state, turn.state.entries.get(request.entry_id)
    if entry is None:
        turn.answers.append((request.asker, Failure(f"{request.entry_id} has just left the trash")))
    elif entry.id in state.running or (request.what != "empty" and turn.is_running(Tidy, Restore)):
        # A restore takes an admin directory's name and a branch, which those two also act on.
        state.trash_requests += (request,)
    elif request.what != "empty":
        state.moved_paths.add(entry.path)
        turn.start(Restore(entry.id, turn.snapshot(), entry, request.asker, pin=request.what == "restore"))
    else:
        turn.start(Shrink(entry.id, turn.snapshot(), entry, "empty", request.asker))


def tidy_ended(turn: Turn, order: Tidy, result: Failure | None) -> None:
    turn.set_warning("cannot delete merged branches", str(result or ""))


def shrink_ended(turn: Turn, order: Shrink, result: Shrunk | Failure) -> None:
    state, entry = turn.state, order.entry
    if order.asker:
        turn.answers.append((order.asker, result))
    if isinstance(result, Failure):
        if state.entry_troubles.get(entry.id) != str(result):
            turn.warning("trash entry left as it is", id=entry.id, error=str(result))
        state.entry_troubles[entry.id] = str(result)
        state.failed_lately.add(entry.id)
        return
    state.entry_troubles.pop(entry.id, None)
    state.freed += result.freed
    if result.left:
        state.entries[entry.id] = result.left
    else:
        del state.entries[entry.id]
    if order.how == "empty":
        turn.info("trash entry emptied", worktree=entry.path, trash=entry.id)
    elif order.how == "expire":
        turn.info(
            "trash entry holds unique work, and stays" if result.left else "trash entry expired", worktree=entry.path
        )


def restore_ended(turn: Turn, order: Restore, result: Restored | Failure) -> None:
    state, entry = turn.state, order.entry
    turn.answers.append((order.asker, result))
    turn.wish("read")
    if isinstance(result, Failure):
        turn.wish("recover")  # taking the attempt back may have been cut short too
        return
    del state.entries[entry.id]
    state.entry_troubles.pop(entry.id, None)
    turn.info("worktree restored", worktree=entry.path, trash=entry.id)
    if state.loaded:
        worktree = result.worktree
        announced = ("worktree_created", "worktree_merged") if entry.action == "collect" else ("worktree_created",)
        phase: Phase = "queued" if result.managed else "adopted"
        record = Record(
            entry.path,
            worktree.branch,
            phase,
            port=result.port,
            managed=result.managed,
            released=entry.released,
            announced=announced,
        )
        state.unlisted.pop(worktree.id, None)
        state.trees[worktree.id] = Tree(worktree, record, agent_seen=0 if order.pin else turn.world.now)
        turn.announce("worktree_restored", state.trees[worktree.id].variables(state.settings.path))
