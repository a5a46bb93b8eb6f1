"""The guards that come from what the user has said and what crewd is doing. Pure."""

from crewd.collect.decide import Standing
from crewd.config.load import Config
from crewd.messages import text
from crewd.model import Reason
from crewd.store.records import TO_PREPARE, Record


def of_repo(config: Config, *, paused: bool, watched: bool = True) -> list[Reason]:
    guards = []
    if paused:
        guards.append(Reason("paused", "crewd is paused; run `crewctl resume`"))
    if not config.gc_enabled:
        guards.append(Reason("paused", "WORKTREE_GC=0 is set"))
    if not watched:
        guards.append(Reason("paused", "crewd has stopped watching this repo"))
    return guards


def of_pin(path: str, *, pinned: bool) -> list[Reason]:
    return [Reason("pinned", f"pinned; `crewctl unpin {text.shell_word(path)}` lets it go")] if pinned else []


def of_worktree(record: Record, *, pinned: bool, event: str | None = None) -> list[Reason]:
    """`event` is one whose conditional hooks have yet to finish."""
    guards = of_pin(record.path, pinned=pinned)
    if record.phase in TO_PREPARE:
        guards.append(Reason("preparing", "it is being prepared"))
    if event:
        guards.append(Reason("preparing", f"its {event} hook has not finished"))
    return guards


def of(guards: list[Reason], record: Record, woke_at: float, agent_seen: float, needed_at: float) -> Standing:
    return Standing(
        guards=tuple(guards),
        woke_at=woke_at,
        agent_seen=agent_seen,
        dependencies_needed_at=needed_at,
        teardown_ended_at=record.teardown_ended_at,
        active_before_teardown=record.active_before_teardown,
    )
