"""All that the daemon knows about one repo. Only its controller changes it, and only on a copy."""

import math
from concurrent.futures import Future
from typing import Any, Literal

from msgspec import Struct, structs

from crewd.collect.decide import AUTOMATIC, Facts, Intent
from crewd.collect.trash import Entry
from crewd.config.load import Config
from crewd.config.schema import RepoSettings
from crewd.git.base import Base
from crewd.git.pace import Pace
from crewd.git.view import View
from crewd.model import Worktree, hook_variables
from crewd.store.records import Memory, Record

TrashWish = Literal["restore", "resume", "empty"]
"""`resume` restores for an agent's session, and so leaves no pin."""
Asker = Future[Any]
"""Stands for a client that waits for an answer. Transitions only pass it along."""


class Tree(Struct, frozen=True):
    """One worktree. Its phase is its operation if it has one, and otherwise that of its record."""

    worktree: Worktree
    record: Record
    operation: Literal["preparing", "stripping", "tearing down", "removing"] | None = None
    facts: Facts | None = None
    agent_seen: float = 0
    """The record has this only to the minute, to spare the disk."""
    dependencies_needed_at: float = 0
    stripped_at: float = 0
    changed_at: float = 0
    """As far as any sweep has seen, a dry run too. A size from before then is out of date."""

    def variables(self, repo_path: str) -> dict[str, str]:
        return hook_variables(repo_path, self.record.path, self.record.branch, self.worktree.id, self.record.port)


class Sweep(Struct, frozen=True):
    """A wish for a sweep. With no asker, it is the automatic one."""

    asker: Asker | None = None
    only: frozenset[str] | None = None
    act: bool = False
    intent: Intent = AUTOMATIC
    dry: bool = False
    """Record, announce and start nothing."""
    trial_base: Base | None = None
    """For a dry run, to take the place of the repo's own."""
    asked_at: float = math.inf


class TrashRequest(Struct, frozen=True):
    asker: Asker
    entry_id: str
    what: TrashWish


class State(Struct):
    config: Config
    settings: RepoSettings
    watched: bool
    """False for a repo that is known only for its trash."""
    watched_since: float
    records_are_current: bool
    """Whether its stored records reach up to now, so that any worktree that they lack is new."""
    stopping: bool = False
    warnings: dict[str, str] = {}

    loaded: bool = False
    memory: Memory = Memory()
    """What is stored, apart from the worktrees' records."""
    trees: dict[str, Tree] = {}
    unlisted: dict[str, Record] = {}
    """Records whose worktrees git does not list at the moment."""
    view: View | None = None
    entries: dict[str, Entry] = {}
    entry_troubles: dict[str, str] = {}

    wanted: dict[str, tuple[Asker, ...]] = {}
    """The kinds of job that are to begin, each with whoever waits for it."""
    running: dict[str, object] = {}
    """Jobs, by their kind or by the id of their worktree or trash entry. So each has one job at most."""
    sweeps_before_read: tuple[Sweep, ...] = ()
    sweeps_after_read: tuple[Sweep, ...] = ()
    trash_requests: tuple[TrashRequest, ...] = ()
    moved_paths: set[str] = set()
    """Paths that a removal or restore has touched since the latest read began, which it may have seen half done."""
    just_removed: tuple[Entry, ...] = ()
    failed_lately: set[str] = set()
    """Trash entries that wait for the next timed pass before another try."""
    expiry_asked_at: float = 0
    pace: Pace = Pace()

    def draft(self) -> "State":
        """A copy that can be changed. All that the dicts and sets hold is frozen."""
        tables = {name: value.copy() for name, value in structs.asdict(self).items() if isinstance(value, dict | set)}
        return structs.replace(self, **tables)

    def to_store(self) -> Memory | None:
        records = self.unlisted | {id: tree.record for id, tree in self.trees.items()}
        return structs.replace(self.memory, worktrees=records) if self.loaded else None
