"""Delivering the outbox to conditional hooks, one at a time and in order, and following up failed teardowns."""

from crewd.daemon.repo.lifecycle import sweeps
from crewd.daemon.repo.orders import Deliver, Failure
from crewd.daemon.repo.turn import Turn
from crewd.store.records import Event, FailedTeardown

_TEARDOWNS = ("worktree_removing", "worktree_removed")
_FOLLOWED_FOR = 7 * 86400


def start_jobs(turn: Turn) -> None:
    state = turn.state
    if "deliver" in state.running or not state.view or not state.watched or turn.world.paused:
        return
    while state.outbox and _is_called_off(turn, state.outbox[0]):
        _finish(turn, ran=False)
    if state.outbox:
        turn.start(Deliver("deliver", turn.snapshot(), state.outbox[0]))


def _is_called_off(turn: Turn, event: Event) -> bool:
    return event.name == "worktree_removing" and event.worktree_id in turn.world.pinned


def delivery_ended(turn: Turn, order: Deliver, result: str | Failure | None) -> None:
    """The result says how the hook failed, and is empty if it did not."""
    if result is None:
        return  # it was cut short, so it stays in the outbox and runs again
    state, event, now = turn.state, order.event, turn.world.now
    _finish(turn, ran=True)
    error = str(result)
    first_at = next((failed.first_at for failed in state.failed_teardowns if failed.event == event), now)
    state.failed_teardowns = tuple(failed for failed in state.failed_teardowns if failed.event != event)
    if error and event.name in _TEARDOWNS:
        state.failed_teardowns += (FailedTeardown(event, error, first_at, now),)


def _finish(turn: Turn, *, ran: bool) -> None:
    state = turn.state
    event, state.outbox = state.outbox[0], state.outbox[1:]
    id = event.worktree_id
    if event.name == "worktree_removing" and id in state.trees:
        turn.change_record(id, teardown_ended_at=turn.world.now if ran else 0)
        more = any(other.worktree_id == id and other.name == event.name for other in state.outbox)
        if state.trees[id].operation == "tearing down" and not more:
            turn.change_tree(id, operation=None)
    if id in state.trees:
        turn.timers.append((0.05, sweeps.sweep_due))


def retry_teardowns(turn: Turn, *, at_once: bool = False) -> None:
    """Each wait is as long as the failure has lasted so far."""
    state, now = turn.state, turn.world.now
    state.failed_teardowns = tuple(
        failed
        for failed in state.failed_teardowns
        if now - failed.first_at < _FOLLOWED_FOR and failed.event.hook in turn.world.listeners(failed.event.name)
    )
    for failed in state.failed_teardowns:
        is_time = at_once or now - failed.last_at >= failed.last_at - failed.first_at
        if is_time and _is_safe_to_repeat(turn, failed.event) and failed.event not in state.outbox:
            state.outbox += (failed.event,)


def _is_safe_to_repeat(turn: Turn, event: Event) -> bool:
    """A late teardown must not hit a worktree that has since got the same id, path, branch or port."""
    if event.name != "worktree_removed":
        return False
    names = [name for name in event.variables if name != "CREWD_REPO" and event.variables[name]]
    live = (tree.variables(turn.state.settings.path) for tree in turn.state.trees.values())
    return not any(variables.get(name) == event.variables[name] for variables in live for name in names)
