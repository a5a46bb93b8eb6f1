"""The timed pass, and noticing when the clock has jumped."""

import datetime
import threading
import time
from collections.abc import Callable

from apscheduler.executors.debug import DebugExecutor
from apscheduler.schedulers.background import BackgroundScheduler

_JUMP = 60


class Clock:
    """After a jump or a suspend, the time that seems to have passed says nothing about who is still at work."""

    def __init__(self) -> None:
        self._offset = time.time() - time.monotonic()
        self._jumped_at = 0.0

    def jumped_at(self) -> float:
        offset = time.time() - time.monotonic()
        if abs(offset - self._offset) > _JUMP:
            self._jumped_at = time.time()
        self._offset = offset
        return self._jumped_at


class Schedule:
    def __init__(self, tick: Callable[[str], object]) -> None:
        self._tick = tick
        self._lock = threading.Lock()
        self._intervals: dict[str, float] = {}
        # A tick only adds keys to queues, so it runs in the scheduler's own thread, however late.
        self._scheduler = BackgroundScheduler(
            timezone=datetime.UTC,
            executors={"default": DebugExecutor()},
            job_defaults={"misfire_grace_time": None, "coalesce": True},
        )
        self._scheduler.start()

    def set(self, intervals: dict[str, float], *, afresh: bool = False) -> None:
        """`afresh` starts every interval again: after a backward jump, the next runs are far in the future."""
        with self._lock:
            for key in self._intervals.keys() - intervals.keys():
                self._scheduler.remove_job(key)
            for key, seconds in intervals.items():
                if afresh or self._intervals.get(key) != seconds:
                    options = {"seconds": seconds, "timezone": datetime.UTC, "id": key, "replace_existing": True}
                    self._scheduler.add_job(self._tick, "interval", [key], **options)
            self._intervals = intervals
