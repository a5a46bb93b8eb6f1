"""A queue of keys. A key only says "look again": repeats collapse, and one worker has a key at a time."""

import threading
import time
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

from crewd.store import log

Key = TypeVar("Key", bound=Hashable)


class WorkQueue(Generic[Key]):
    def __init__(self, name: str, workers: int, handle: Callable[[Key], object]) -> None:
        self._name, self._most_workers, self._handle = name, workers, handle
        self._changed = threading.Condition()
        self._due: dict[Key, float] = {}
        self._busy: set[Key] = set()
        self._workers = 0

    def add(self, key: Key, delay: float = 0) -> None:
        due = time.monotonic() + delay
        with self._changed:
            if due < self._due.get(key, due + 1):
                self._due[key] = due
                self._wake()

    def _wake(self) -> None:
        # Threads are made only when every one is busy, so an idle daemon has few.
        if self._due and len(self._busy) == self._workers < self._most_workers:
            self._workers += 1
            threading.Thread(target=self._work, name=self._name, daemon=True).start()
        self._changed.notify_all()

    def _next(self) -> Key | None:
        with self._changed:
            while True:
                now = time.monotonic()
                key = next((key for key, due in self._due.items() if due <= now and key not in self._busy), None)
                if key is not None:
                    del self._due[key]
                    self._busy.add(key)
                    self._wake()
                    return key
                if self._workers - len(self._busy) > 1:
                    self._workers -= 1
                    return None
                waits = [due - now for key, due in self._due.items() if key not in self._busy]
                self._changed.wait(min(waits, default=None))

    def _work(self) -> None:
        while (key := self._next()) is not None:
            try:
                self._handle(key)
            except Exception:
                log.bug(queue=self._name, key=str(key))
            with self._changed:
                self._busy.discard(key)
                self._changed.notify_all()
