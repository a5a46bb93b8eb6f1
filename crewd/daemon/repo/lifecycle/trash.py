"""The repo's trash: slimming, expiry, and what clients ask of its entries. An entry has one job at a time."""

from crewd.collect.restore import Restored
from crewd.collect.trash import Entry
from crewd.daemon.jobs.remove import Act
from crewd.daemon.jobs.restore import Restore
from crewd.daemon.jobs.trash import Shrink, Shrunk, Tidy
from crewd.daemon.repo.lifecycle import fetches, sweeps
from crewd.daemon.repo.snapshot import Snapshot
from crewd.daemon.repo.state import TrashRequest, Tree
from crewd.daemon.repo.turn import Turn
from crewd.messages.errors import CrewdError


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
    if turn.running(Act) or (state.view is None and state.watched):
        return  # a client may be waiting for removals, and nobody waits for what follows
    if state.view and not turn.running(Restore) and turn.may_start("tidy"):
        turn.start("tidy", Tidy(state.view, state.just_removed))
        state.just_removed = ()
    for id, entry in state.entries.items():
        if id in state.running or id in state.failed_lately:
            continue
        if entry.stage == "emptying":
            turn.start(id, Shrink(entry, "empty"), _shrink_ended)
        elif _may_expire(turn, entry):
            turn.start(id, Shrink(entry, "expire"), _shrink_ended)
        elif entry.stage == "removed":
            turn.start(id, Shrink(entry, "slim"), _shrink_ended)


def _may_expire(turn: Turn, entry: Entry) -> bool:
    state, now, keep_for = turn.state, turn.world.now, turn.state.settings.gc.keep_trash
    as_of = now if state.settings.gc.auto else state.expiry_asked_at
    if not (entry.is_due(keep_for, as_of) and state.view and state.config.gc_enabled) or turn.world.paused:
        return False
    # Expiry cannot be undone, so it waits for a fetch: the base may have been rewritten since the last one.
    return not fetches.can_fetch(turn) or (entry.is_due(keep_for, state.pace.fetched_at) and state.pace.is_fresh(now))


def _serve(turn: Turn, request: TrashRequest) -> None:
    state, id, restoring = turn.state, request.entry_id, request.what != "empty"
    if id not in state.entries:
        turn.answers.append((request.asker, CrewdError(f"{id} has just left the trash")))
    elif id in state.running or (restoring and ("tidy" in state.running or turn.running(Restore))):
        # A restore takes an admin directory's name and a branch, which those two also act on.
        state.trash_requests += (request,)
    elif restoring:
        state.moved_paths.add(state.entries[id].path)
        turn.wish(id, request.asker)
        turn.start(id, Restore(state.entries[id], pin=request.what == "restore"), _restore_ended)
    else:
        turn.wish(id, request.asker)
        turn.start(id, Shrink(state.entries[id], "empty"), _shrink_ended)


def _shrink_ended(turn: Turn, job: Shrink, result: Shrunk | CrewdError) -> None:
    state, entry = turn.state, job.entry
    if isinstance(result, CrewdError):
        if state.entry_troubles.get(entry.id) != str(result):
            turn.warning("trash entry left as it is", id=entry.id, error=str(result))
        state.entry_troubles[entry.id] = str(result)
        state.failed_lately.add(entry.id)
        return
    left, freed = result
    state.entry_troubles.pop(entry.id, None)
    turn.remember(freed=state.memory.freed + freed)
    if left:
        state.entries[entry.id] = left
    else:
        del state.entries[entry.id]
    if job.how == "empty":
        turn.info("trash entry emptied", worktree=entry.path, trash=entry.id)
    elif job.how == "expire":
        turn.info("trash entry holds unique work, and stays" if left else "trash entry expired", worktree=entry.path)


def _restore_ended(turn: Turn, job: Restore, result: Restored | CrewdError) -> None:
    state, entry = turn.state, job.entry
    turn.wish("read")
    if isinstance(result, CrewdError):
        turn.wish("recover")  # taking the attempt back may have been cut short too
        return
    del state.entries[entry.id]
    state.entry_troubles.pop(entry.id, None)
    turn.info("worktree restored", worktree=entry.path, trash=entry.id)
    if state.loaded:
        tree = Tree(result.worktree, result.record, agent_seen=0 if job.pin else turn.world.now)
        state.unlisted.pop(tree.worktree.id, None)
        state.trees[tree.worktree.id] = tree
        turn.announce("worktree_restored", tree.variables(state.settings.path))
