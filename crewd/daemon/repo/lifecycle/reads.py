"""Reading the repo, and keeping the records in step with what git lists."""

from msgspec import structs

from crewd.collect.trash import Entry
from crewd.daemon.repo.lifecycle import removals, sweeps
from crewd.daemon.repo.orders import Act, Failure, Read, Reading, Restore, Tidy
from crewd.daemon.repo.state import Tree
from crewd.daemon.repo.turn import Turn
from crewd.git.view import View
from crewd.model import Worktree
from crewd.store.records import Memory, Record

CANNOT_READ = "cannot read the repo"
_CANNOT_WATCH = "cannot watch; only the timed pass sees changes (see `crewctl doctor`)"
_BURST_ENDS = 0.2
"""How long a sweep waits for a burst of changes to end."""


def read_due(turn: Turn) -> None:
    turn.wish("read")


def start_jobs(turn: Turn) -> None:
    state = turn.state
    # On the disk, a live removal looks just like an interrupted one, so recovery waits until there is none.
    recover = "recover" in state.wanted and not turn.is_running(Act, Restore, Tidy)
    if recover:
        turn.wish("read")
    # Each of a batch of removals calls for a read. One at the end will do, unless somebody is waiting.
    is_awaited = "read" in state.askers or any(sweep.asker for sweep in state.sweeps_before_read)
    if not is_awaited and sum(isinstance(order, Act) for order in state.running.values()) > 1:
        return
    if not turn.take_wish("read"):
        return
    state.moved_paths = {order.tree.worktree.path for order in state.running.values() if isinstance(order, Act)}
    state.moved_paths |= {order.entry.path for order in state.running.values() if isinstance(order, Restore)}
    load_records = state.watched and not state.loaded
    recover = recover or (state.view is None and not turn.is_running(Act, Restore, Tidy))
    turn.start(
        Read("read", turn.snapshot(), load_records, recover, state.askers.pop("read", ()), state.sweeps_before_read)
    )
    state.sweeps_before_read = ()
    if recover:
        state.wanted.discard("recover")


def read_ended(turn: Turn, order: Read, result: Reading | Failure) -> None:
    state = turn.state
    reading = Reading(result) if isinstance(result, Failure) else result
    if reading.entries is not None:
        _take_recovered_entries(turn, order, reading, reading.entries)
    if not (state.watched and order.snapshot.active):
        state.view = None
    elif isinstance(reading.view, Failure):
        state.view = None
        turn.set_warning(CANNOT_READ, str(reading.view))
    elif state.loaded or order.load_records:
        turn.set_warning(CANNOT_READ, "")
        _take_view(turn, order, reading, reading.view)
    turn.set_warning(_CANNOT_WATCH, reading.watch_trouble)
    if reading.read_again_after is not None:
        turn.timers.append((reading.read_again_after, read_due))
    state.sweeps_after_read += order.sweeps
    turn.answers += ((asker, None) for asker in order.askers)


def _take_recovered_entries(turn: Turn, order: Read, reading: Reading, recovered: dict[str, Entry]) -> None:
    """Recovery passed over the entries that had a job of their own. What those jobs said stands."""
    state, busy = turn.state, order.snapshot.running
    state.entries = {id: entry for id, entry in state.entries.items() if id in busy}
    state.entries |= {id: entry for id, entry in recovered.items() if id not in busy}
    state.entry_troubles = {id: why for id, why in state.entry_troubles.items() if id in state.entries}
    state.entry_troubles |= reading.entry_troubles


def _take_view(turn: Turn, order: Read, reading: Reading, view: View) -> None:
    state, before = turn.state, turn.state.view
    adopt_before = 0.0
    if not state.loaded:
        if reading.memory is None or not state.records_are_current:
            adopt_before = state.watched_since
        _take_memory(turn, reading.memory or Memory())
    state.view = view
    listed = {worktree.id for worktree in view.worktrees.values()}
    for id, tree in list(state.trees.items()):
        if id not in listed and tree.record.path not in state.moved_paths:
            _unlist(turn, tree)
    # A worktree that is part-way into or out of the trash has not gone.
    unsettled = {entry.worktree_id for entry in state.entries.values() if entry.stage in ("removing", "restoring")}
    for id, record in list(state.unlisted.items()):
        may_return = id in reading.half_written or id in unsettled or record.path in state.moved_paths
        if id not in listed and not may_return and "recover" not in state.wanted:
            removals.worktree_gone(turn, id, state.unlisted.pop(id), announce=record.managed)
    for worktree in view.worktrees.values():
        if worktree.path not in state.moved_paths:
            _list(turn, worktree, worktree.id in reading.managed, adopt_before)
    if state.base_commits and not set(view.base.commits) <= set(state.base_commits):
        turn.info("base updated", repo=state.settings.path, base=view.base.label)
        turn.announce("base_updated")
        state.base_moved_at = turn.world.now
    state.base_commits = view.base.commits
    if before is None or view.base != before.base:
        turn.wish("refill")
    if view != before and all(sweep.asker for sweep in order.sweeps):
        turn.timers.append((_BURST_ENDS if before else 0, sweeps.sweep_due))


def _take_memory(turn: Turn, memory: Memory) -> None:
    state = turn.state
    state.loaded, state.unlisted = True, memory.worktrees | state.unlisted
    state.outbox, state.failed_teardowns = memory.outbox, memory.failed_teardowns
    state.base_commits, state.tasks, state.freed = memory.base, dict(memory.tasks), state.freed + memory.freed
    state.last_new_worktree = memory.last_new_worktree


def _unlist(turn: Turn, tree: Tree) -> None:
    id = tree.worktree.id
    del turn.state.trees[id]
    turn.state.unlisted[id] = tree.record
    if id in turn.state.running:
        turn.cancelled.append(id)


def _list(turn: Turn, worktree: Worktree, managed: bool, adopt_before: float) -> None:
    state, id = turn.state, worktree.id
    tree = state.trees.get(id)
    if tree is None:
        is_known = id in state.unlisted
        tree = Tree(
            worktree, state.unlisted.pop(id) if is_known else _new_record(turn, worktree, managed, adopt_before)
        )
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
        turn.state.last_new_worktree = max(turn.state.last_new_worktree, worktree.born)
    if managed and worktree.born >= adopt_before:
        turn.info("worktree found", worktree=worktree.path)
        return Record(worktree.path, worktree.branch, "queued")
    turn.info("worktree adopted" if managed else "worktree listed", worktree=worktree.path)
    return Record(worktree.path, worktree.branch, "adopted", announced=("worktree_created",))
