"""Noticing that the clock has jumped, or that the machine has slept."""

import time

_JUMP = 60


class Clock:
    """After either, the time that seems to have passed says nothing about who is still at work."""

    def __init__(self) -> None:
        self._offset = time.time() - time.monotonic()
        self._jumped_at = 0.0

    def jumped_at(self) -> float:
        offset = time.time() - time.monotonic()
        if abs(offset - self._offset) > _JUMP:
            self._jumped_at = time.time()
        self._offset = offset
        return self._jumped_at
