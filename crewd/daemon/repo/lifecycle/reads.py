"""Reading the repo, and keeping the records in step with what git lists."""

from msgspec import structs

from crewd.daemon.jobs.read import Read, Reading
from crewd.daemon.jobs.remove import Act
from crewd.daemon.jobs.restore import Restore
from crewd.daemon.repo.lifecycle import removals
from crewd.daemon.repo.state import Sweep, Tree
from crewd.daemon.repo.turn import Turn
from crewd.git.view import View
from crewd.messages.errors import CrewdError
from crewd.model import Worktree
from crewd.store.records import Memory, Record

_BURST_ENDS = 0.2
"""How long a sweep waits for a burst of changes to end."""


def start_jobs(turn: Turn) -> None:
    state, acts, restores = turn.state, turn.running(Act), turn.running(Restore)
    # On the disk, a live removal looks just like an interrupted one, so recovery waits until there is none.
    may_recover = not (acts or restores or "tidy" in state.running)
    if "sweep" in state.wanted or state.sweeps_before_read or (may_recover and "recover" in state.wanted):
        turn.wish("read")
    # Each of a batch of removals calls for a read. One at the end will do, unless somebody is waiting.
    is_awaited = state.wanted.get("read") or any(sweep.asker for sweep in state.sweeps_before_read)
    if not turn.may_start("read") or (len(acts) > 1 and not is_awaited):
        return
    state.moved_paths = {job.decided.worktree.path for job in acts} | {job.entry.path for job in restores}
    recover = may_recover and (state.wanted.pop("recover", None) is not None or state.view is None)
    automatic = () if state.wanted.pop("sweep", None) is None else (Sweep(),)
    sweeps, state.sweeps_before_read = state.sweeps_before_read + automatic, ()
    turn.start("read", Read(state.watched and not state.loaded, recover, sweeps), _read_ended)


def _read_ended(turn: Turn, job: Read, result: Reading | CrewdError) -> None:
    state, reading = turn.state, Reading(trouble=str(result)) if isinstance(result, CrewdError) else result
    if reading.trash:
        state.entries, state.entry_troubles = reading.trash.merged_with(state.entries, state.entry_troubles)
    turn.set_warning("cannot read the repo", reading.trouble if state.watched else "")
    turn.set_warning("cannot watch; only the timed pass sees changes (see `crewctl doctor`)", reading.watch_trouble)
    if reading.read_again_after is not None:
        turn.timers.append((reading.read_again_after, "read"))
    state.sweeps_after_read += job.sweeps
    if not (reading.view and state.watched):
        state.view = None
    elif state.loaded or job.load_records:
        if reading.view != state.view and all(sweep.asker for sweep in job.sweeps):
            turn.timers.append((_BURST_ENDS if state.view else 0, "sweep"))
        _take_worktrees(turn, reading, reading.view)
        _take_base(turn, reading.view)


def _take_worktrees(turn: Turn, reading: Reading, view: View) -> None:
    state, adopt_before = turn.state, 0.0
    if not state.loaded:
        adopt_before = 0 if reading.memory and state.records_are_current else state.watched_since
        memory = reading.memory or Memory()
        state.loaded, state.unlisted = True, dict(memory.worktrees)
        state.memory = structs.replace(memory, worktrees={}, freed=memory.freed + state.memory.freed)
    listed = {worktree.id for worktree in view.worktrees.values()}
    for id in state.trees.keys() - listed:
        if state.trees[id].record.path not in state.moved_paths:
            state.unlisted[id] = state.trees.pop(id).record
            if id in state.running:
                turn.cancelled.append(id)
    # A worktree that is part-way into or out of the trash has not gone.
    unsettled = {entry.worktree_id for entry in state.entries.values() if entry.stage in ("removing", "restoring")}
    for id in sorted(state.unlisted.keys() - listed - unsettled - reading.half_written):
        if state.unlisted[id].path not in state.moved_paths and "recover" not in state.wanted:
            removals.worktree_gone(turn, id, record := state.unlisted.pop(id), announce=record.managed)
    for worktree in view.worktrees.values():
        if worktree.path not in state.moved_paths:
            _list(turn, worktree, worktree.id in reading.managed, adopt_before)


def _take_base(turn: Turn, view: View) -> None:
    state = turn.state
    if state.memory.base and not set(view.base.commits) <= set(state.memory.base):
        turn.info("base updated", repo=state.settings.path, base=view.base.label)
        turn.announce("base_updated")
        state.pace = structs.replace(state.pace, base_moved_at=turn.world.now)
    turn.remember(base=view.base.commits)
    if state.view is None or view.base != state.view.base:
        turn.wish("refill")
    state.view = view


def _list(turn: Turn, worktree: Worktree, managed: bool, adopt_before: float) -> None:
    state, id = turn.state, worktree.id
    if (tree := state.trees.get(id)) is None:
        record = state.unlisted.pop(id, None) or _new_record(turn, worktree, managed, adopt_before)
        tree = Tree(worktree, record, agent_seen=record.agent_seen)
    elif (tree.worktree, tree.record.managed) == (worktree, managed):
        return
    moved = worktree.path != tree.worktree.path
    if tree.operation == "preparing" and (moved or worktree.fault == "missing"):
        turn.cancelled.append(id)
    # An entry that git is writing or deleting has no HEAD to go by.
    branch = worktree.branch if worktree.branch or worktree.head else tree.record.branch
    record = structs.replace(tree.record, path=worktree.path, branch=branch, managed=managed)
    state.trees[id] = structs.replace(tree, worktree=worktree, record=record, facts=None if moved else tree.facts)


def _new_record(turn: Turn, worktree: Worktree, managed: bool, adopt_before: float) -> Record:
    if managed:
        turn.remember(last_new_worktree=max(turn.state.memory.last_new_worktree, worktree.born))
    if managed and worktree.born >= adopt_before:
        turn.info("worktree found", worktree=worktree.path)
        return Record(worktree.path, worktree.branch, "queued")
    turn.info("worktree adopted" if managed else "worktree listed", worktree=worktree.path)
    return Record(worktree.path, worktree.branch, "adopted", announced=("worktree_created",))
