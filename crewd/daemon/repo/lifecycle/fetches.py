"""Fetching the base, while something depends on it."""

from crewd.daemon.jobs.fetch import Fetch
from crewd.daemon.repo.state import Tree
from crewd.daemon.repo.turn import Turn
from crewd.git.fetch import Outcome
from crewd.messages.errors import CrewdError

_TOPIC = "cannot fetch"


def can_fetch(turn: Turn) -> bool:
    return bool(turn.state.view and turn.state.view.base.remotes and turn.state.settings.gc.fetch)


def _depends_on_the_base(tree: Tree) -> bool:
    """A merged worktree does too: a force-push can take its work off the base again."""
    if not tree.record.managed or tree.worktree.fault or not tree.worktree.head:
        return False
    return not tree.facts or tree.facts.worktree.head != tree.worktree.head or tree.facts.merge.state != "empty"


def start_jobs(turn: Turn) -> None:
    state, now, asked = turn.state, turn.world.now, bool(turn.state.wanted.get("fetch"))
    sweeping = bool("sweep" in state.wanted or state.sweeps_before_read or state.running.keys() & {"read", "inspect"})
    if not turn.may_start("fetch") or (sweeping and not asked):  # the sweep will show whether it is needed
        return
    needed = any(map(_depends_on_the_base, state.trees.values()))
    needed = needed or any(entry.is_due(state.settings.gc.keep_trash, now) for entry in state.entries.values())
    if state.view and needed and can_fetch(turn) and state.config.gc_enabled and not turn.world.paused:
        turn.start("fetch", Fetch(state.view, asked, now), _fetch_ended)
    else:
        turn.set_warning(_TOPIC, "")
        turn.answers += ((asker, None) for asker in state.wanted.pop("fetch"))


def _fetch_ended(turn: Turn, job: Fetch, result: Outcome | CrewdError) -> None:
    state, outcome = turn.state, Outcome([str(result)], []) if isinstance(result, CrewdError) else result
    if state.stopping or not state.watched:
        return
    turn.set_warning(_TOPIC, "; ".join(outcome.failures))
    turn.set_warning("not fetched in the background", "; ".join(outcome.notes))
    offline = len(outcome.failures) >= len(job.view.base.remotes)
    state.pace = state.pace.after_fetch(job.began_at, turn.world.now, state.settings.gc.interval, offline=offline)
    if offline and state.wanted.get("fetch") == ():
        del state.wanted["fetch"]  # from a tick that came before this failure
    if any(tree.facts and tree.facts.merge.state == "unknown" for tree in state.trees.values()):
        turn.wish("sweep")  # the fetch may have brought what a partial clone lacked
    if not state.view or outcome.base != state.view.base or "read" in state.running:
        turn.wish("read")
