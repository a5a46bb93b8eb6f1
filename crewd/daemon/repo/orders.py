"""What a controller and its jobs say to each other: an order for each kind of job, and their results."""

from typing import Literal

from msgspec import Struct

from crewd.collect.decide import Action, Facts, Intent, Standing
from crewd.collect.trash import Entry
from crewd.daemon.repo.snapshot import Snapshot
from crewd.daemon.repo.state import Asker, Sweep, Tree
from crewd.git.view import View
from crewd.messages.errors import CrewdError
from crewd.model import Reason, Worktree
from crewd.store.records import Event, Memory


class Order(Struct, frozen=True, eq=False):
    key: str
    snapshot: Snapshot


class Failure(Struct, frozen=True):
    """What any job may return in place of its result."""

    cause: str
    hint: str = ""
    reasons: tuple[Reason, ...] = ()
    """The guards that refused, if that is how it failed."""

    @classmethod
    def of(cls, error: CrewdError | OSError) -> "Failure":
        return cls(error.cause, error.hint) if isinstance(error, CrewdError) else cls(str(error))

    def __str__(self) -> str:
        return f"{self.cause}; {self.hint}" if self.hint else self.cause


class Read(Order, frozen=True):
    load_records: bool
    recover: bool
    askers: tuple[Asker, ...]
    sweeps: tuple[Sweep, ...]


class Reading(Struct, frozen=True):
    view: View | Failure
    memory: Memory | None = None
    managed: frozenset[str] = frozenset()
    half_written: frozenset[str] = frozenset()
    """Ids of worktrees that git is in the middle of adding."""
    read_again_after: float | None = None
    watch_trouble: str = ""
    entries: dict[str, Entry] | None = None
    """The whole trash, after a recovery."""
    entry_troubles: dict[str, str] = {}


class Inspect(Order, frozen=True):
    view: View
    sweep: Sweep
    check: frozenset[str]
    reread: frozenset[str]


class Inspected(Struct, frozen=True):
    facts: list[Facts]
    strays: list[str]
    disk_is_low: bool


class Measure(Order, frozen=True):
    trees: tuple[Tree, ...]
    askers: tuple[Asker, ...]


class Prepare(Order, frozen=True):
    view: View
    tree: Tree


class Act(Order, frozen=True):
    """A decision, with all that went into it, so that the job can put the same question to fresh facts."""

    view: View
    tree: Tree
    facts: Facts
    standing: Standing
    intent: Intent
    decided_at: float
    action: Action


class Restore(Order, frozen=True):
    entry: Entry
    asker: Asker
    pin: bool


class Restored(Struct, frozen=True):
    worktree: Worktree
    port: int
    managed: bool
    missing: list[str]


class Shrink(Order, frozen=True):
    entry: Entry
    how: Literal["slim", "expire", "empty"]
    asker: Asker | None = None


class Shrunk(Struct, frozen=True):
    left: Entry | None
    freed: int = 0


class Tidy(Order, frozen=True):
    view: View
    stand_ins: tuple[str, ...]


class Fetch(Order, frozen=True):
    view: View
    askers: tuple[Asker, ...]
    began_at: float


class Deliver(Order, frozen=True):
    event: Event


class Refill(Order, frozen=True):
    last_new_worktree: float
    paused: bool
