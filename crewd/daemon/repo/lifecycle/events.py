"""Delivering the outbox to conditional hooks, one at a time and in order."""

from crewd.conditional_hooks import teardowns
from crewd.daemon.jobs.hooks import Deliver
from crewd.daemon.repo.turn import Turn
from crewd.messages.errors import CrewdError


def start_jobs(turn: Turn) -> None:
    state = turn.state
    may_deliver = state.view and state.watched and not turn.world.paused
    while may_deliver and state.memory.outbox and "deliver" not in state.running:
        event = state.memory.outbox[0]
        if event.name == "worktree_removing" and event.worktree_id in turn.world.pinned:
            _finish(turn, ran=False)
        else:
            turn.start("deliver", Deliver(event), _delivery_ended)


def _delivery_ended(turn: Turn, job: Deliver, failure: str | CrewdError | None) -> None:
    if failure is not None:  # one that was cut short stays in the outbox, and runs again
        _finish(turn, ran=True)
        turn.state.memory = teardowns.note(turn.state.memory, job.event, str(failure), turn.world.now)


def _finish(turn: Turn, *, ran: bool) -> None:
    event, *rest = turn.state.memory.outbox
    turn.remember(outbox=tuple(rest))
    if (id := event.worktree_id) not in turn.state.trees:
        return
    turn.timers.append((0.05, "sweep"))
    if event.name == "worktree_removing":
        tree = turn.change_record(id, teardown_ended_at=turn.world.now if ran else 0)
        more = any(other.worktree_id == id and other.name == event.name for other in rest)
        if tree.operation == "tearing down" and not more:
            turn.change_tree(id, operation=None)


def retry_teardowns(turn: Turn, *, at_once: bool = False) -> None:
    state, world = turn.state, turn.world
    if state.memory.failed_teardowns:
        live = [tree.variables(state.settings.path) for tree in state.trees.values()]
        state.memory = teardowns.retry(state.memory, live, world.listeners, world.now, at_once=at_once)
