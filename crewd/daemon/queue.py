"""A queue of keys. A key only says "look again": repeats collapse, and one worker has a key at a time."""

import threading
import time
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

from crewd.store import log

Key = TypeVar("Key", bound=Hashable)


class WorkQueue(Generic[Key]):
    def __init__(self, name: str, workers: int) -> None:
        self._name, self._most_workers = name, workers
        self._handle: Callable[[Key], object] | None = None
        self._changed = threading.Condition()
        self._due: dict[Key, float] = {}
        self._busy: set[Key] = set()
        self._workers = 0
        self._stopped = False

    def start(self, handle: Callable[[Key], object]) -> None:
        with self._changed:
            self._handle = handle
            self._wake()

    def add(self, key: Key, delay: float = 0) -> None:
        due = time.monotonic() + delay
        with self._changed:
            if due < self._due.get(key, due + 1):
                self._due[key] = due
                self._wake()

    def stop(self) -> None:
        with self._changed:
            self._stopped = True
            self._changed.notify_all()

    def wait_until_idle(self, timeout: float) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not self._busy, timeout)

    def _wake(self) -> None:
        # Threads are made only when every one is busy, so an idle daemon has few.
        if self._handle and self._due and len(self._busy) == self._workers < self._most_workers:
            self._workers += 1
            threading.Thread(target=self._work, args=(self._handle,), name=self._name, daemon=True).start()
        self._changed.notify_all()

    def _next(self) -> Key | None:
        with self._changed:
            while not self._stopped:
                key = min((key for key in self._due if key not in self._busy), key=self._due.__getitem__, default=None)
                if key is None and self._workers - len(self._busy) > 1:
                    break
                if key is not None and self._due[key] <= time.monotonic():
                    del self._due[key]
                    self._busy.add(key)
                    self._wake()
                    return key
                self._changed.wait(None if key is None else self._due[key] - time.monotonic())
            self._workers -= 1
            return None

    def _work(self, handle: Callable[[Key], object]) -> None:
        while (key := self._next()) is not None:
            try:
                handle(key)
            except Exception:
                log.bug(lane=self._name, key=str(key))
            with self._changed:
                self._busy.discard(key)
                self._changed.notify_all()
