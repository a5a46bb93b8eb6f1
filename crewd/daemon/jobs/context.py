"""What a job may use besides its order. None of it is a repo's state, and each part guards itself."""

import functools
import threading
from collections.abc import Callable

from crewd.collect.observe import Observer
from crewd.collect.sizes import Size
from crewd.daemon.repo.turn import Turn
from crewd.daemon.runtime.queue import WorkQueue
from crewd.daemon.runtime.schedule import Clock
from crewd.daemon.runtime.watchers import Watchers
from crewd.files import folders
from crewd.prepare.slots import Slots
from crewd.prepare.stock import Stock
from crewd.store import log

_DELETE_AGAIN_AFTER = 600


class Shared:
    """One for the whole daemon."""

    def __init__(self, taken_ports: Callable[[], set[int]]) -> None:
        self.clock = Clock()
        self.watchers = Watchers()
        self.hook_slots = Slots()
        self.ports_lock = threading.Lock()
        """Held from choosing a port until a record has it."""
        self.taken_ports = taken_ports
        self.to_delete = WorkQueue[str]("delete", 2, self._delete)

    def _delete(self, folder: str) -> None:
        try:
            folders.delete(folder)
        except OSError as error:
            log.warning("cannot delete a leftover yet", path=folder, error=str(error))
            self.to_delete.add(folder, _DELETE_AGAIN_AFTER)


class Context:
    """One for each repo."""

    def __init__(
        self, shared: Shared, send: Callable[..., None], post: Callable[[Callable[[Turn], None]], None]
    ) -> None:
        self.shared = shared
        self.send = send
        self.post = post
        """Like `send`, but it does not wait, and repeats collapse."""
        self.stock = Stock(shared.to_delete.add)
        self.observer = functools.lru_cache(1)(Observer)
        self.sizes: dict[str, Size] = {}
