"""A repo's state as everyone but its controller sees it: at one moment, and read-only."""

from collections.abc import Mapping
from types import MappingProxyType

from msgspec import Struct

from crewd.collect import decide
from crewd.collect.decide import AUTOMATIC, Decision, Facts, Intent, Standing
from crewd.collect.trash import Entry
from crewd.conditional_hooks.running import Scope
from crewd.config.load import Config
from crewd.config.schema import RepoSettings
from crewd.daemon.repo.state import State, Tree, World
from crewd.git.view import View
from crewd.messages import text
from crewd.model import Activity, Merge, Reason
from crewd.store.records import TO_PREPARE, Event, FailedTeardown, Record

_NOT_YET = Merge("unknown", detail="it has not been looked at yet")


class Snapshot(Struct, frozen=True):
    config: Config
    settings: RepoSettings
    active: bool
    view: View | None
    trees: Mapping[str, Tree]
    entries: Mapping[str, Entry]
    entry_troubles: Mapping[str, str]
    warnings: Mapping[str, str]
    tasks: Mapping[str, bool]
    pending_events: Mapping[str, Event]
    """By worktree id."""
    failed_teardowns: tuple[FailedTeardown, ...]
    running: Mapping[str, object]
    freed: int

    @classmethod
    def of(cls, state: State) -> "Snapshot":
        return cls(
            config=state.config,
            settings=state.settings,
            active=state.watched and not state.stopping,
            view=state.view,
            trees=MappingProxyType(state.trees),
            entries=MappingProxyType(state.entries),
            entry_troubles=MappingProxyType(state.entry_troubles),
            warnings=MappingProxyType(state.warnings),
            tasks=MappingProxyType(state.tasks),
            pending_events=MappingProxyType({event.worktree_id: event for event in state.outbox}),
            failed_teardowns=state.failed_teardowns,
            running=MappingProxyType(state.running),
            freed=state.freed,
        )

    def tree_at(self, path: str) -> Tree | None:
        worktree = self.view.worktrees.get(path) if self.view else None
        return self.trees.get(worktree.id) if worktree else None

    def records(self) -> dict[str, Record]:
        return {id: tree.record for id, tree in self.trees.items()}

    def scope(self) -> Scope:
        return Scope(self.config, self.settings, self.records())

    def standing(self, tree: Tree, world: World) -> Standing:
        id, record, guards = tree.worktree.id, tree.record, []
        if world.paused:
            guards.append(Reason("paused", "crewd is paused; run `crewctl resume`"))
        if not self.config.gc_enabled:
            guards.append(Reason("paused", "WORKTREE_GC=0 is set"))
        if not self.active:
            guards.append(Reason("paused", "crewd has stopped watching this repo"))
        if id in world.pinned:
            guards.append(Reason("pinned", f"pinned; `crewctl unpin {text.shell_word(record.path)}` lets it go"))
        if record.phase in TO_PREPARE:
            guards.append(Reason("preparing", "it is being prepared"))
        if event := self.pending_events.get(id):
            guards.append(Reason("preparing", f"its {event.name} hook has not finished"))
        return Standing(
            guards=tuple(guards),
            woke_at=world.woke_at,
            agent_seen=max(tree.agent_seen, record.agent_seen),
            dependencies_needed_at=tree.dependencies_needed_at,
            teardown_ended_at=record.teardown_ended_at,
            active_before_teardown=record.active_before_teardown,
        )

    def decision(self, tree: Tree, world: World, intent: Intent = AUTOMATIC) -> Decision:
        return decide.decide(facts_of(tree), self.standing(tree, world), self.settings.gc, world.now, intent)


def facts_of(tree: Tree) -> Facts:
    return tree.facts or Facts(tree.worktree, _NOT_YET, Activity(tree.worktree.born, "it was created"))
