"""What is known at one moment, read-only: a repo's state as all but its controller see it, and the world."""

from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import Any

from msgspec import Struct

from crewd.collect import decide, standing
from crewd.collect.decide import AUTOMATIC, Decision, Intent, Standing
from crewd.collect.trash import Entry
from crewd.conditional_hooks.running import Scope
from crewd.config.load import Config
from crewd.config.schema import RepoSettings
from crewd.daemon.repo.state import State, Tree
from crewd.git.view import View
from crewd.store.records import Memory, Record


class World(Struct, frozen=True):
    now: float
    woke_at: float
    paused: bool
    pinned: frozenset[str]
    listeners: Callable[[str], list[str]]
    """The names of the conditional hooks in force for an event."""


class Snapshot(Struct, frozen=True):
    config: Config
    settings: RepoSettings
    active: bool
    view: View | None
    memory: Memory
    trees: Mapping[str, Tree]
    entries: Mapping[str, Entry]
    entry_troubles: Mapping[str, str]
    warnings: Mapping[str, str]
    running: Mapping[str, object]
    pending_events: Mapping[str, str]
    """By worktree id, the name of an event whose hooks have yet to finish."""

    @classmethod
    def of(cls, state: State) -> "Snapshot":
        active = state.watched and not state.stopping
        pending = {event.worktree_id: event.name for event in state.memory.outbox}
        tables: list[Any] = [state.trees, state.entries, state.entry_troubles, state.warnings, state.running, pending]
        return cls(state.config, state.settings, active, state.view, state.memory, *map(MappingProxyType, tables))

    def tree_at(self, path: str) -> Tree | None:
        worktree = self.view.worktrees.get(path) if self.view else None
        return self.trees.get(worktree.id) if worktree else None

    def records(self) -> dict[str, Record]:
        return {id: tree.record for id, tree in self.trees.items()}

    def scope(self) -> Scope:
        return Scope(self.config, self.settings, self.records())

    def standing(self, tree: Tree, world: World) -> Standing:
        id = tree.worktree.id
        guards = standing.of_repo(self.config, paused=world.paused, watched=self.active)
        guards += standing.of_worktree(tree.record, pinned=id in world.pinned, event=self.pending_events.get(id))
        return standing.of(guards, tree.record, world.woke_at, tree.agent_seen, tree.dependencies_needed_at)

    def decision(self, tree: Tree, world: World, intent: Intent = AUTOMATIC) -> Decision:
        facts = tree.facts or decide.before_any_look(tree.worktree)
        return decide.decide(facts, self.standing(tree, world), self.settings.gc, world.now, intent)
