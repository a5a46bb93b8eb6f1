"""A worktree's verdict at this moment, from its last facts."""

import time

from msgspec import Struct, structs

from crewd.collect import decide
from crewd.collect.decide import Decision, Facts
from crewd.daemon import events
from crewd.daemon.crew import Crew
from crewd.daemon.keeper import Keeper
from crewd.model import Activity, Reason
from crewd.store import pins
from crewd.wire import UNDER_WAY


class Result(Struct, frozen=True):
    """What a sweep made of one worktree."""

    facts: Facts
    decision: Decision
    trash_id: str | None = None


class Judge:
    """`decide`, with what only the daemon knows added at the last moment."""

    def __init__(self, crew: Crew, keeper: Keeper, *, ignore_activity: bool = False) -> None:
        self._keeper, self._clock, self._ignore_activity = keeper, crew.clock, ignore_activity
        self._holds, self._pending = pins.current(), events.pending(keeper)
        self._everywhere = [Reason("paused", "crewd is paused; run `crewctl resume`")] * (pins.PAUSE in self._holds)
        self._everywhere += [Reason("paused", "WORKTREE_GC=0 is set")] * (not crew.config.gc_enabled)
        if crew.keepers.get(keeper.path) is not keeper or crew.stopping.is_set():
            self._everywhere.append(Reason("paused", "crewd has stopped watching this repo"))

    def __call__(self, facts: Facts) -> Decision:
        id, reasons, now = facts.worktree.id, list(self._everywhere), time.time()
        # Asked after `now` is taken, so that no jump can fall between the two unseen.
        activity = max(facts.activity, Activity(self._clock.jumped_at(), "the clock jumped, or the machine woke,"))
        if id in self._holds:
            reasons.append(Reason("pinned", "pinned; `crewctl unpin` lets it go"))
        if record := self._keeper.record(id):
            if record.state in UNDER_WAY:
                reasons.append(Reason("preparing", "it is being prepared"))
            if activity.at <= record.farewell:
                activity = Activity(0, "its teardown ran")
            activity = max(activity, Activity(record.agent_seen, "an agent was at work"))
            facts = structs.replace(facts, has_caches=False) if record.stripped and not facts.inspected else facts
        if event := self._pending.get(id):
            reasons.append(Reason("preparing", f"its {event.name} hook has not finished"))
        facts, gc = structs.replace(facts, activity=activity), self._keeper.settings.gc
        return decide.decide(facts, tuple(reasons), gc, now, ignore_activity=self._ignore_activity)
