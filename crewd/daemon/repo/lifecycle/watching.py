"""Starting and ceasing to watch a repo, the timed pass, and keeping spares."""

from msgspec import structs

from crewd.config.load import Config
from crewd.config.schema import RepoSettings
from crewd.daemon.jobs.inspect import Inspect
from crewd.daemon.jobs.sizes import Measure
from crewd.daemon.jobs.spares import Refill
from crewd.daemon.jobs.trash import Shrink
from crewd.daemon.repo.lifecycle import events, removals
from crewd.daemon.repo.snapshot import Snapshot
from crewd.daemon.repo.turn import Turn
from crewd.git.pace import Pace
from crewd.store.records import Memory


def configure(turn: Turn, config: Config, settings: RepoSettings, new_since: float | None) -> None:
    """If the repo is only now to be watched, worktrees older than `new_since` are adopted. None stops the watching."""
    state, watched = turn.state, new_since is not None
    if new_since is not None and not state.watched:
        state.watched_since, state.records_are_current = new_since, False
        turn.wish("fetch")
    if state.watched and not watched:
        turn.cancelled += state.running
    elif settings != state.settings:
        removals.call_off(turn, *state.running)
    state.config, state.settings, state.watched = config, settings, watched
    look_again(turn)


def look_again(turn: Turn) -> None:
    """After anything that may change every verdict, such as new settings or the end of a pause."""
    turn.wish("sweep")
    turn.wish("refill")
    if turn.world.paused:
        removals.call_off(turn, *turn.state.running)


def tick(turn: Turn) -> None:
    state, now = turn.state, turn.world.now
    used = (max(tree.agent_seen, tree.facts.activity.at if tree.facts else now) for tree in state.trees.values())
    pass_is_due, fetch_is_due = state.pace.on_tick(now, max(used, default=0), state.settings.gc.interval)
    if pass_is_due or state.warnings:  # one may say that events are not arriving
        state.pace, state.failed_lately = structs.replace(state.pace, passed_at=now), set()
        look_again(turn)
        events.retry_teardowns(turn)
    if fetch_is_due:
        turn.wish("fetch")


def woke(turn: Turn) -> None:
    turn.state.pace = Pace()
    removals.call_off(turn, *turn.state.running)
    tick(turn)


def stop(turn: Turn, *, spare_hooks: bool) -> None:
    turn.state.stopping = True
    turn.cancelled += (key for key in turn.state.running if not (spare_hooks and key == "deliver"))


def may_exit(snapshot: Snapshot) -> bool:
    """A proof, a measurement or a deletion is not worth waiting for: the next start carries on."""
    return all(isinstance(job, Inspect | Measure | Shrink) for job in snapshot.running.values())


def start_jobs(turn: Turn) -> None:
    state = turn.state
    if state.loaded and not state.watched and not state.running:
        # Only now that its jobs have drained can nothing write the records back.
        state.loaded, state.view, state.trees, state.unlisted, state.warnings = False, None, {}, {}, {}
        state.memory = Memory(freed=state.memory.freed)
    if (state.view or not state.watched) and turn.may_start("refill"):
        turn.start("refill", Refill(turn.world.paused), _refill_ended)


def _refill_ended(turn: Turn, job: Refill, again_after: object) -> None:
    if isinstance(again_after, int | float):
        turn.timers.append((again_after, "refill"))
