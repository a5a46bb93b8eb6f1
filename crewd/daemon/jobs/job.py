"""What every job is, and what it may use. None of that is a repo's state, and each part guards itself."""

import functools
import threading
from collections.abc import Callable
from typing import ClassVar, Generic, TypeVar

from msgspec import Struct

from crewd.collect.observe import Observer
from crewd.collect.sizes import Sizes
from crewd.daemon.repo.snapshot import Snapshot
from crewd.daemon.runtime.queue import WorkQueue
from crewd.daemon.runtime.watchers import Watchers
from crewd.files import folders
from crewd.prepare.ports import Ports
from crewd.prepare.slots import Slots
from crewd.prepare.stock import Stock
from crewd.store import log
from crewd.system.clock import Clock

Result = TypeVar("Result")
Message = Callable[..., None]
"""A transition, for a job to send while it runs."""
_DELETE_AGAIN_AFTER = 600


class Shared:
    """One for the whole daemon."""

    def __init__(self, ports: Ports) -> None:
        self.clock, self.watchers, self.hook_slots, self.ports = Clock(), Watchers(), Slots(), ports
        self.to_delete = WorkQueue[str]("delete", 2, self._delete)

    def _delete(self, folder: str) -> None:
        try:
            folders.delete(folder)
        except OSError as error:
            log.warning("cannot delete a leftover yet", path=folder, error=str(error))
            self.to_delete.add(folder, _DELETE_AGAIN_AFTER)


class Caches:
    """One for each repo: what its jobs keep from one run to the next."""

    def __init__(self, shared: Shared) -> None:
        self.stock, self.sizes = Stock(shared.to_delete.add), Sizes()
        self.observer = functools.lru_cache(1)(Observer)


class Context(Struct, frozen=True):
    snapshot: Snapshot
    """As it was when the job was started."""
    cancel: threading.Event
    shared: Shared
    caches: Caches
    send: Callable[..., None]
    wish: Callable[[str], None]


class Job(Struct, Generic[Result], frozen=True, eq=False):
    workers: ClassVar[int] = 4
    """Each kind has its own pool, so that a new worktree never waits for a sweep, nor a sweep for the network."""
    warning: ClassVar[str] = ""
    """What `status` says for as long as this kind of job fails."""

    def run(self, context: Context) -> Result:
        raise NotImplementedError
