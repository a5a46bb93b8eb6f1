"""What is done every so often."""

import datetime
from collections.abc import Callable

from apscheduler.executors.debug import DebugExecutor
from apscheduler.schedulers.background import BackgroundScheduler


class Schedule:
    def __init__(self) -> None:
        # An action only sets work off, so it runs in the scheduler's own thread, however late.
        defaults = {"misfire_grace_time": None, "coalesce": True}
        executors = {"default": DebugExecutor()}
        self._scheduler = BackgroundScheduler(timezone=datetime.UTC, executors=executors, job_defaults=defaults)
        self._scheduler.start()

    def every(self, seconds: float, name: str, action: Callable[[], object]) -> None:
        """It replaces the action of that name, unless that has the same interval."""
        job = self._scheduler.get_job(name)
        if not job or job.trigger.interval != datetime.timedelta(seconds=seconds):
            self._scheduler.add_job(action, "interval", seconds=float(seconds), id=name, replace_existing=True)

    def restart(self) -> None:
        """After the clock has been set back, the next runs are far in the future."""
        for job in self._scheduler.get_jobs():
            job.reschedule("interval", seconds=job.trigger.interval_length)
