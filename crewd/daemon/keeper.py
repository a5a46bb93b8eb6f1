"""All that the daemon holds for one repo."""

import contextlib
import threading
import time
from collections.abc import Iterator

from msgspec import Struct

from crewd.collect.decide import Facts
from crewd.collect.observe import Observer
from crewd.config.schema import RepoSettings
from crewd.git.base import Base
from crewd.git.verdicts import Verdicts
from crewd.messages.errors import CrewdError
from crewd.model import Repo, Worktree, hook_variables
from crewd.prepare.stock import Stock
from crewd.store import log
from crewd.store.records import Record, Records


class View(Struct, frozen=True):
    """The repo as last noticed. Replaced whole, so that readers need no lock."""

    repo: Repo
    base: Base
    main_branch: str | None
    by_id: dict[str, Worktree]
    by_path: dict[str, Worktree]
    verdicts: Verdicts
    observer: Observer


class Keeper:
    def __init__(self, settings: RepoSettings, known_since: float, stock: Stock) -> None:
        self.path = settings.path
        self.settings = settings
        self.known_since = known_since
        self.stock = stock
        self.records = Records(settings.path)
        self.view: View | None = None
        self.facts: dict[str, Facts] = {}
        self.warnings: dict[str, str] = {}
        self.notice_lock = threading.RLock()
        self.sweep_lock = threading.Lock()
        self.fetch_lock = threading.Lock()
        self.wanted = threading.Event()
        """Set while a client waits to sweep."""
        self.preparing: dict[str, threading.Event] = {}
        """The cancel switch of each preparation under way."""
        self.moving: set[str] = set()
        """Worktrees on their way into the trash. They may yet be put back."""
        self.fetch_failures = 0
        self.fetch_after = time.monotonic()

    def record(self, worktree_id: str) -> Record | None:
        return self.records.memory.worktrees.get(worktree_id)

    def variables(self, worktree_id: str, record: Record) -> dict[str, str]:
        return hook_variables(self.path, record.path, record.branch, worktree_id, record.port)

    def warn(self, topic: str, message: str = "") -> None:
        """Set or clear a standing warning. Only a change is logged."""
        if self.warnings.get(topic, "") != message:
            self.warnings = {key: value for key, value in (self.warnings | {topic: message}).items() if value}
            if message:
                log.warning(topic, repo=self.path, error=message)

    @contextlib.contextmanager
    def guarding(self, topic: str) -> Iterator[None]:
        """Turn a failure into a warning, so that one broken repo stops nothing else."""
        try:
            yield
        except (CrewdError, OSError) as error:
            self.warn(topic, str(error))
        except Exception as error:
            log.bug(repo=self.path)
            self.warn(topic, f"unexpected {error!r}; see `crewctl logs`")
        else:
            self.warn(topic)
