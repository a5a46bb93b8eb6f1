"""The pure transitions. A message is one of these modules' functions with its arguments.

Each changes only the turn that it is given, and none looks at the disk or the clock.
"""

from collections.abc import Callable

from crewd.daemon.repo.lifecycle import events, fetches, preparations, reads, sizes, sweeps, trash, watching
from crewd.daemon.repo.snapshot import World
from crewd.daemon.repo.state import State
from crewd.daemon.repo.turn import Started, Turn
from crewd.messages.errors import CrewdError


def step(state: State, world: World, message: Callable[[Turn], None]) -> Turn:
    """Apply one message, then start every job that is wanted and allowed. `state` itself is left as it was."""
    turn = Turn(state.draft(), world)
    message(turn)
    if not turn.state.stopping:
        for part in watching, reads, preparations, sweeps, trash, fetches, events, sizes:
            part.start_jobs(turn)
    return turn


def job_ended(turn: Turn, started: Started, result: object) -> None:
    del turn.state.running[started.key]
    turn.answers += ((asker, result) for asker in started.askers)
    if started.job.warning:
        turn.set_warning(started.job.warning, str(result) if isinstance(result, CrewdError) else "")
    if started.ended:
        started.ended(turn, started.job, result)
