"""When to fetch the base: while something depends on it, and less often while that fails or nothing happens."""

from crewd.collect.trash import Entry
from crewd.daemon.repo.lifecycle import sweeps
from crewd.daemon.repo.orders import Failure, Fetch
from crewd.daemon.repo.state import Tree
from crewd.daemon.repo.turn import Turn
from crewd.git.fetch import Outcome

_LONGEST_BACKOFF = 3600
_MOST_PASSES_BETWEEN = 12
_FRESH_FOR = 300
_TOPIC = "cannot fetch"


def is_due(turn: Turn) -> bool:
    """The longer no worktree has been used and the base has stood still, the more timed passes go without a fetch."""
    state, now = turn.state, turn.world.now
    activity = (max(tree.agent_seen, tree.facts.activity.at if tree.facts else now) for tree in state.trees.values())
    quiet_for = now - max(state.watched_since, state.base_moved_at, *activity)
    interval = state.settings.gc.interval
    patience = min(quiet_for / 4, _MOST_PASSES_BETWEEN * interval, _LONGEST_BACKOFF)
    return now >= state.fetch_after and now - state.fetched_at >= patience - interval


def is_past_expiry(turn: Turn, entry: Entry, as_of: float) -> bool:
    return entry.stage in ("removed", "slim") and entry.removed_at + turn.state.settings.gc.keep_trash < as_of


def has_tried_lately(turn: Turn, entry: Entry) -> bool:
    """Expiry cannot be undone, so it waits for a fetch: the base may have been rewritten since the last one."""
    fetched_at = turn.state.fetched_at
    is_fresh = is_past_expiry(turn, entry, fetched_at) and abs(turn.world.now - fetched_at) < _FRESH_FOR
    return is_fresh or not _can_fetch(turn)


def _can_fetch(turn: Turn) -> bool:
    state = turn.state
    return bool(state.view and state.view.base.remotes and state.settings.gc.fetch)


def _depends_on_the_base(tree: Tree) -> bool:
    """A merged worktree does too: a force-push can take its work off the base again."""
    if not tree.record.managed or tree.worktree.fault or not tree.worktree.head:
        return False
    return not tree.facts or tree.facts.worktree.head != tree.worktree.head or tree.facts.merge.state != "empty"


def start_jobs(turn: Turn) -> None:
    state = turn.state
    sweeping = bool(state.sweeps_before_read or state.running.keys() & {"read", "inspect"})
    if sweeping and "fetch" not in state.askers:
        return  # the sweep will show whether anything depends on the base
    if not turn.take_wish("fetch"):
        return
    askers = state.askers.pop("fetch", ())
    needed = any(map(_depends_on_the_base, state.trees.values()))
    needed = needed or any(is_past_expiry(turn, entry, turn.world.now) for entry in state.entries.values())
    if state.view and needed and _can_fetch(turn) and state.config.gc_enabled and not turn.world.paused:
        turn.start(Fetch("fetch", turn.snapshot(), state.view, askers, turn.world.now))
    else:
        turn.set_warning(_TOPIC, "")
        turn.answers += ((asker, None) for asker in askers)


def fetch_ended(turn: Turn, order: Fetch, result: Outcome | Failure) -> None:
    state = turn.state
    turn.answers += ((asker, None) for asker in order.askers)
    if state.stopping or not state.watched:
        return
    failures, notes = ([str(result)], []) if isinstance(result, Failure) else (result.failures, result.notes)
    turn.set_warning(_TOPIC, "; ".join(failures))
    turn.set_warning("not fetched in the background", "; ".join(notes))
    offline = len(failures) >= len(order.view.base.remotes)
    state.fetch_failures = state.fetch_failures + 1 if offline else 0
    backoff = state.settings.gc.interval * (2 ** min(state.fetch_failures, 12) - 1)
    state.fetch_after = turn.world.now + min(backoff, _LONGEST_BACKOFF)
    state.fetched_at = order.began_at
    if offline and "fetch" not in state.askers:
        state.wanted.discard("fetch")  # from a tick that came before this failure
    if any(tree.facts and tree.facts.merge.state == "unknown" for tree in state.trees.values()):
        sweeps.sweep_due(turn)  # the fetch may have brought what a partial clone lacked
    turn.wish("read")
