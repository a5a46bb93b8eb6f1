"""What the daemon's lanes share: the settings, the keepers, and a queue for each kind of work."""

import contextlib
import os
import threading
from collections.abc import Iterator

from crewd.config.load import Config
from crewd.daemon.janitor import Janitor
from crewd.daemon.keeper import Keeper
from crewd.daemon.queue import WorkQueue
from crewd.daemon.schedule import Clock
from crewd.daemon.watchers import Watchers
from crewd.store import pins


class Crew:
    def __init__(self, config: Config) -> None:
        self.config = config
        self.keepers: dict[str, Keeper] = {}
        self.warnings: dict[str, str] = {}
        self.stopping = threading.Event()
        self.out_of_time = threading.Event()
        """Set a little after `stopping`, to end conditional hooks that are still running."""
        self.watchers = Watchers()
        self.clock = Clock()
        self.janitor = Janitor()
        self.ports_lock = threading.Lock()
        # Separate lanes, so that a new worktree never waits for a sweep, nor a sweep for the network.
        self.notices = WorkQueue[str]("notice", 4)
        self.sweeps = WorkQueue[str]("sweep", max(2, min(4, os.cpu_count() or 1)))
        self.fetches = WorkQueue[str]("fetch", 4)
        self.events = WorkQueue[str]("event", 4)
        self.refills = WorkQueue[str]("refill", 1)
        self.preparations = WorkQueue[tuple[str, str]]("prepare", 96)
        self._slots = threading.Condition()
        self._slots_taken = 0

    @property
    def paused(self) -> bool:
        return pins.PAUSE in pins.current()

    @contextlib.contextmanager
    def hook_slot(self, cancel: threading.Event) -> Iterator[None]:
        with self._slots:
            while self._slots_taken >= self.config.settings.max_hooks and not cancel.is_set():
                self._slots.wait(0.5)
            self._slots_taken += 1
        try:
            yield
        finally:
            with self._slots:
                self._slots_taken -= 1
                self._slots.notify()
