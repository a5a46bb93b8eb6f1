"""The pure transitions. A message is one of these modules' functions with its arguments.

Each changes only the turn that it is given, and none looks at the disk or the clock.
"""

from collections.abc import Callable
from typing import Any

from crewd.daemon.repo import orders
from crewd.daemon.repo.lifecycle import events, fetches, preparations, reads, removals, sizes, sweeps, trash, watching
from crewd.daemon.repo.state import State, World
from crewd.daemon.repo.turn import Turn

_WHEN_IT_ENDS: dict[type[orders.Order], Callable[[Turn, Any, Any], None]] = {
    orders.Read: reads.read_ended,
    orders.Prepare: preparations.preparation_ended,
    orders.Inspect: sweeps.inspection_ended,
    orders.Act: removals.act_ended,
    orders.Restore: trash.restore_ended,
    orders.Shrink: trash.shrink_ended,
    orders.Tidy: trash.tidy_ended,
    orders.Fetch: fetches.fetch_ended,
    orders.Deliver: events.delivery_ended,
    orders.Measure: sizes.measuring_ended,
    orders.Refill: watching.refill_ended,
}


def step(state: State, world: World, message: Callable[[Turn], None]) -> Turn:
    """Apply one message, then start every job that is wanted and allowed. `state` itself is left as it was."""
    turn = Turn(state.draft(), world)
    message(turn)
    if not turn.state.stopping:
        for part in watching, reads, preparations, sweeps, trash, fetches, events, sizes:
            part.start_jobs(turn)
    return turn


def job_ended(turn: Turn, order: orders.Order, result: object) -> None:
    del turn.state.running[order.key]
    _WHEN_IT_ENDS[type(order)](turn, order, result)
