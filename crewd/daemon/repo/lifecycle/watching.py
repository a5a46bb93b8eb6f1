"""Starting and ceasing to watch a repo, the timed pass, and keeping spares."""

from crewd.config.load import Config
from crewd.config.schema import RepoSettings
from crewd.daemon.repo.lifecycle import events, fetches, removals, sweeps
from crewd.daemon.repo.orders import Failure, Inspect, Measure, Refill, Shrink
from crewd.daemon.repo.snapshot import Snapshot
from crewd.daemon.repo.turn import Turn


def configure(turn: Turn, config: Config, settings: RepoSettings, new_since: float | None) -> None:
    """If the repo is only now to be watched, worktrees older than `new_since` are adopted. None stops the watching."""
    state, watched = turn.state, new_since is not None
    if new_since is not None and not state.watched:
        state.watched_since, state.records_are_current = new_since, False
        turn.wish("fetch")
    if state.watched and not watched:
        turn.cancelled += state.running
    elif settings != state.settings:
        removals.call_off_all(turn)
    state.config, state.settings, state.watched = config, settings, watched
    look_again(turn)


def look_again(turn: Turn) -> None:
    """After anything that may change every verdict, such as new settings or the end of a pause."""
    sweeps.sweep_due(turn)
    refill_due(turn)
    if turn.world.paused:
        removals.call_off_all(turn)


def tick(turn: Turn) -> None:
    look_again(turn)
    turn.state.failed_lately.clear()
    events.retry_teardowns(turn)
    if fetches.is_due(turn):
        turn.wish("fetch")


def woke(turn: Turn) -> None:
    turn.state.fetch_after = turn.state.fetched_at = 0
    removals.call_off_all(turn)
    tick(turn)


def stop(turn: Turn) -> None:
    """Conditional hooks get a little longer; see `give_up`."""
    turn.state.stopping = True
    turn.cancelled += (key for key in turn.state.running if key != "deliver")


def give_up(turn: Turn) -> None:
    turn.cancelled += turn.state.running


def may_exit(snapshot: Snapshot) -> bool:
    """A proof, a measurement or a deletion is not worth waiting for: the next start carries on."""
    return all(isinstance(order, Inspect | Measure | Shrink) for order in snapshot.running.values())


def refill_due(turn: Turn) -> None:
    turn.wish("refill")


def refill_ended(turn: Turn, order: Refill, again_after: float | Failure | None) -> None:
    turn.set_warning("cannot refill spares", str(again_after) if isinstance(again_after, Failure) else "")
    if isinstance(again_after, int | float):
        turn.timers.append((again_after, refill_due))


def start_jobs(turn: Turn) -> None:
    state = turn.state
    if state.loaded and not state.watched and not state.running:
        # Only now that its jobs have drained can nothing write the records back.
        state.loaded, state.view, state.trees, state.unlisted = False, None, {}, {}
        state.outbox, state.failed_teardowns, state.base_commits, state.tasks, state.warnings = (), (), (), {}, {}
    if (state.view or not state.watched) and turn.take_wish("refill"):
        turn.start(Refill("refill", turn.snapshot(), state.last_new_worktree, turn.world.paused))
