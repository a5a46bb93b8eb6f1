"""The bound on how many hooks run at once, which a change of `max_hooks` moves."""

import contextlib
import threading
from collections.abc import Iterator


class Slots:
    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._taken = 0

    @contextlib.contextmanager
    def one_of(self, most: int, cancel: threading.Event) -> Iterator[None]:
        with self._changed:
            while self._taken >= most and not cancel.is_set():
                self._changed.wait(0.5)
            self._taken += 1
        try:
            yield
        finally:
            with self._changed:
                self._taken -= 1
                self._changed.notify()
