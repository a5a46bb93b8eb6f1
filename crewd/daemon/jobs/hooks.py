"""Delivering one event to its conditional hook."""

from crewd.conditional_hooks import running
from crewd.daemon.jobs.job import Context, Job
from crewd.store.records import Event


class Deliver(Job[str | None], frozen=True):
    workers = 16
    event: Event

    def run(self, context: Context) -> str | None:
        """How the hook failed, which is empty if it did not. None if it was cut short."""
        failure = running.deliver(context.snapshot.scope(), self.event, context.cancel)
        return None if context.cancel.is_set() else failure
