"""The one decision: facts, settings and the time go in; an action with its reasons comes out. Pure."""

from typing import Literal

from msgspec import Struct

from crewd.config.schema import Gc
from crewd.messages import text
from crewd.model import Activity, Merge, Reason, Worktree

Action = Literal["collect", "shelve", "strip"]


class Facts(Struct, frozen=True):
    worktree: Worktree
    merge: Merge
    activity: Activity
    guards: tuple[Reason, ...] = ()
    inspected: bool = False
    """Whether its files were looked at. Nothing is done to a worktree whose files were not."""
    has_caches: bool = True


class Decision(Struct, frozen=True):
    action: Action | None
    """What to do now. None keeps the worktree, for `reasons`."""
    reasons: tuple[Reason, ...]
    upcoming: Action | None = None
    due: float | None = None
    """When `upcoming` happens, if only time stands in its way."""


def waits(facts: Facts, gc: Gc, *, ignore_activity: bool = False) -> dict[Action, float]:
    """The actions that the merge state allows, each with the idle time that it needs, most final first."""
    allowed: dict[Action, float | None] = {}
    if facts.merge.state == "merged":
        allowed = {"collect": 0}
    elif facts.merge.state == "empty":
        allowed = {"collect": gc.empty_after, "strip": gc.strip_after}
    elif facts.merge.state == "unmerged":
        allowed = {"shelve": gc.shelve_after, "strip": gc.strip_after}
    window = 0 if ignore_activity else gc.activity_window
    return {
        action: max(wait, window)
        for action, wait in allowed.items()
        if wait is not None and (action != "strip" or facts.has_caches)
    }


def ripe(facts: Facts, gc: Gc, now: float, *, ignore_activity: bool = False) -> Action | None:
    idle = max(0, now - facts.activity.at)
    return next((a for a, wait in waits(facts, gc, ignore_activity=ignore_activity).items() if idle >= wait), None)


def decide(facts: Facts, holds: tuple[Reason, ...], gc: Gc, now: float, *, ignore_activity: bool = False) -> Decision:
    """`holds` are the guards that crewd knows of by itself: a pin, the pause, a running hook."""
    guards = facts.guards + holds
    action = ripe(facts, gc, now, ignore_activity=ignore_activity)
    if action and not guards:
        if facts.inspected:
            return Decision(action, ())
        return Decision(None, (Reason("unknown", "its files have not been looked at yet"),), action, now)
    reasons = list(guards)
    if facts.merge.state != "merged":
        reasons.insert(0, Reason(facts.merge.state, facts.merge.detail))
    options = waits(facts, gc, ignore_activity=ignore_activity)
    if not action and (options or now - facts.activity.at < gc.activity_window):
        reasons.append(Reason("recent", f"{facts.activity.what} {text.span(now - facts.activity.at)} ago"))
    if guards or not options:
        return Decision(None, tuple(reasons))
    upcoming = min(options, key=options.__getitem__)
    return Decision(None, tuple(reasons), upcoming, facts.activity.at + options[upcoming])
