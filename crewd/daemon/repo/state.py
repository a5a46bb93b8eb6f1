"""All that the daemon knows about one repo. Only its controller changes it, and only on a copy."""

import copy
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, Literal

from msgspec import Struct

from crewd.collect.decide import AUTOMATIC, Facts, Intent
from crewd.collect.trash import Entry
from crewd.config.load import Config
from crewd.config.schema import RepoSettings
from crewd.git.base import Base
from crewd.git.view import View
from crewd.model import Worktree, hook_variables
from crewd.store.records import Event, FailedTeardown, Memory, Record

Operation = Literal["preparing", "stripping", "tearing down", "removing"]
TrashWish = Literal["restore", "resume", "empty"]
"""`resume` restores for an agent's session, and so leaves no pin."""
Asker = Future[Any]
"""Stands for a client that waits for an answer. Transitions only pass it along."""


class World(Struct, frozen=True):
    """What a transition may know besides the state."""

    now: float
    woke_at: float
    paused: bool
    pinned: frozenset[str]
    listeners: Callable[[str], list[str]]
    """The names of the conditional hooks in force for an event."""


class Tree(Struct, frozen=True):
    """One worktree. Its phase is its operation if it has one, and otherwise that of its record."""

    worktree: Worktree
    record: Record
    operation: Operation | None = None
    facts: Facts | None = None
    agent_seen: float = 0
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
    trial_base: Base | None = None
    """For a dry run: judge against this base, and record, announce and start nothing."""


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

    # What is stored
    loaded: bool = False
    trees: dict[str, Tree] = {}
    unlisted: dict[str, Record] = {}
    """Records whose worktrees git does not list at the moment."""
    outbox: tuple[Event, ...] = ()
    failed_teardowns: tuple[FailedTeardown, ...] = ()
    base_commits: tuple[str, ...] = ()
    tasks: dict[str, bool] = {}
    freed: int = 0
    last_new_worktree: float = 0

    # What was last seen
    view: View | None = None
    entries: dict[str, Entry] = {}
    entry_troubles: dict[str, str] = {}

    # Work that is wanted, and work that is running
    wanted: set[str] = set()
    running: dict[str, object] = {}
    """Orders, by the kind of job or by the id of their worktree or trash entry. So each has one job at most."""
    askers: dict[str, tuple[Asker, ...]] = {}
    """Who waits for the next job of each kind."""
    sweeps_before_read: tuple[Sweep, ...] = ()
    sweeps_after_read: tuple[Sweep, ...] = ()
    trash_requests: tuple[TrashRequest, ...] = ()
    moved_paths: set[str] = set()
    """Paths that a removal or restore has touched since the latest read began, which it may have seen half done."""
    stand_ins: tuple[str, ...] = ()
    failed_lately: set[str] = set()
    """Trash entries that wait for the next timed pass before another try."""
    expiry_asked_at: float = 0
    base_moved_at: float = 0
    fetched_at: float = 0
    fetch_failures: int = 0
    fetch_after: float = 0

    def draft(self) -> "State":
        """A copy that can be changed. All that the dicts and sets hold is frozen."""
        draft = copy.copy(self)
        for name in self.__struct_fields__:
            if isinstance(value := getattr(self, name), dict | set):
                setattr(draft, name, value.copy())
        return draft

    def memory(self) -> Memory | None:
        if not self.loaded:
            return None
        records = self.unlisted | {id: tree.record for id, tree in self.trees.items()}
        return Memory(
            records,
            self.outbox,
            self.failed_teardowns,
            self.base_commits,
            self.tasks,
            self.freed,
            self.last_new_worktree,
        )
