"""The one decision: facts, settings and the time go in; an action with its reasons comes out. Pure."""

from msgspec import Struct

from crewd.config.schema import Gc
from crewd.messages import text
from crewd.model import Activity, Merge, Reason, Worktree
from crewd.wire.replies import Action as Action

_WAIVED_BY_DONE = ("dirty", "unmanaged")


class Facts(Struct, frozen=True):
    """What git and the disk say about a worktree."""

    worktree: Worktree
    merge: Merge
    activity: Activity
    guards: tuple[Reason, ...] = ()
    inspected: bool = False
    """Whether every guard was checked in the pass that made these facts. Nothing is done to it otherwise."""
    has_caches: bool = True
    files_read_at: float = 0
    uncommitted: int | None = None
    unpushed: int | None = None
    stale_lockfiles: tuple[str, ...] = ()


class Standing(Struct, frozen=True):
    """What only the daemon knows about a worktree."""

    guards: tuple[Reason, ...] = ()
    woke_at: float = 0
    agent_seen: float = 0
    dependencies_needed_at: float = 0
    teardown_ended_at: float = 0
    active_before_teardown: float = 0


class Intent(Struct, frozen=True):
    """How the user's command departs from the automatic rules."""

    ignore_activity: bool = False
    retire: bool = False
    """`crewctl done`: merged or not, clean or not."""
    older_than: float | None = None
    """`crewctl clean`: retire only what is finished, or has been idle for this long."""
    own_pids: tuple[int, ...] = ()


AUTOMATIC = Intent()
CLEAN_OLDER_THAN = 14 * 86400
USUAL_CLEAN = Intent(retire=True, older_than=CLEAN_OLDER_THAN)


class Decision(Struct, frozen=True):
    action: Action | None
    """What to do now. None keeps the worktree, for `reasons`."""
    reasons: tuple[Reason, ...]
    upcoming: Action | None = None
    due: float | None = None
    """When `upcoming` happens, if only time stands in its way."""


def before_any_look(worktree: Worktree) -> Facts:
    merge = Merge("unknown", detail="it has not been looked at yet")
    return Facts(worktree, merge, Activity(worktree.born, "it was created"))


def last_activity(facts: Facts, standing: Standing) -> Activity:
    on_disk = facts.activity
    if on_disk.at <= standing.teardown_ended_at:
        on_disk = Activity(standing.active_before_teardown, "it was last used")
    agent = Activity(standing.agent_seen, "an agent was at work")
    return max(on_disk, agent, Activity(facts.merge.landed_locally_at, "it was merged into the local base"))


def due_times(facts: Facts, standing: Standing, gc: Gc, intent: Intent = AUTOMATIC) -> dict[Action, float]:
    """When each action that the merge state allows falls due, most final action first."""
    idle_needed: dict[Action, float | None] = {}
    if facts.merge.state == "merged":
        idle_needed["collect"] = 0
    elif facts.merge.state == "empty":
        idle_needed["collect"] = gc.empty_after
    elif facts.merge.state == "unmerged":
        idle_needed["shelve"] = gc.shelve_after
    active_at = last_activity(facts, standing).at
    due = {action: active_at + wait if wait else 0 for action, wait in idle_needed.items() if wait is not None}
    if gc.strip_after is not None and facts.has_caches and facts.merge.state != "unknown":
        due["strip"] = max(active_at, standing.dependencies_needed_at) + gc.strip_after
    if intent.ignore_activity or not gc.activity_window:
        return due
    # A wake restarts the activity window alone. If it restarted the longer waits, a laptop would never reach them.
    window_ends = max(active_at, standing.woke_at) + gc.activity_window
    return {action: max(time, window_ends) for action, time in due.items()}


def is_due(facts: Facts | None, standing: Standing, gc: Gc, now: float) -> bool:
    """Whether only what a closer look finds could keep it now."""
    if facts is None or standing.guards:
        return False
    return any(due <= now for due in due_times(facts, standing, gc).values())


def decide(facts: Facts, standing: Standing, gc: Gc, now: float, intent: Intent = AUTOMATIC) -> Decision:
    decision = _retire(facts, standing, gc, now, intent) if intent.retire else _sweep(facts, standing, gc, now, intent)
    if decision.action and not facts.inspected:
        return Decision(None, (Reason("unknown", "its files have not been looked at yet"),), decision.action, now)
    return decision


def _sweep(facts: Facts, standing: Standing, gc: Gc, now: float, intent: Intent) -> Decision:
    guards = facts.guards + standing.guards
    due = due_times(facts, standing, gc, intent)
    # Stripping touches no file that git cares about, so it is the one action that uncommitted work allows.
    unguarded = {
        action: time
        for action, time in due.items()
        if all(action == "strip" and guard.code == "dirty" for guard in guards)
    }
    for action, time in unguarded.items():
        if time <= now:
            return Decision(action, ())
    reasons = list(guards)
    if facts.merge.state != "merged":
        reasons.insert(0, Reason(facts.merge.state, facts.merge.detail))
    activity = last_activity(facts, standing)
    if now - standing.woke_at < gc.activity_window:
        activity = max(activity, Activity(standing.woke_at, "the clock jumped, or the machine woke,"))
    too_soon = min(due.values()) > now if due else now - activity.at < gc.activity_window
    if too_soon:
        reasons.append(_recent(activity, now))
    if not unguarded:
        return Decision(None, tuple(reasons))
    upcoming = min(unguarded, key=lambda action: unguarded[action])
    return Decision(None, tuple(reasons), upcoming, unguarded[upcoming])


def _retire(facts: Facts, standing: Standing, gc: Gc, now: float, intent: Intent) -> Decision:
    reasons = [guard for guard in facts.guards + standing.guards if guard.code not in _WAIVED_BY_DONE]
    if facts.worktree.head is None:
        reasons.append(Reason("unknown", "it has no commit"))
    if intent.older_than is not None:
        activity = last_activity(facts, standing)
        may_be_a_trial = now - facts.merge.landed_locally_at < gc.activity_window
        finished = facts.merge.state == "merged" and not facts.uncommitted and not may_be_a_trial
        if not finished and now - activity.at < intent.older_than:
            reasons.append(_recent(activity, now))
    if reasons:
        return Decision(None, tuple(reasons))
    return Decision("collect" if facts.merge.state in ("merged", "empty") else "shelve", ())


def _recent(activity: Activity, now: float) -> Reason:
    return Reason("recent", f"{activity.what} {text.span(now - activity.at)} ago")
