"""What is done every so often."""

import datetime
import random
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
        job, interval = self._scheduler.get_job(name), datetime.timedelta(seconds=seconds)
        if not job or job.trigger.interval != interval:
            options = {"seconds": float(seconds), "next_run_time": _first_run(interval), "id": name}
            self._scheduler.add_job(action, "interval", replace_existing=True, **options)

    def restart(self) -> None:
        """After the clock has been set back, the next runs are far in the future."""
        for job in self._scheduler.get_jobs():
            job.modify(next_run_time=_first_run(job.trigger.interval))


def _first_run(interval: datetime.timedelta) -> datetime.datetime:
    """Spread out: passes that begin together fight over the interpreter, which costs CPU."""
    return datetime.datetime.now(datetime.UTC) + interval * random.uniform(0.5, 1)
