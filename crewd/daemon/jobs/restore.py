"""Bringing a worktree back from the trash."""

from crewd.collect import restore
from crewd.collect.trash import Entry
from crewd.daemon.jobs.job import Context, Job


class Restore(Job[restore.Restored], frozen=True):
    entry: Entry
    pin: bool

    def run(self, context: Context) -> restore.Restored:
        return restore.restore(self.entry, context.snapshot.settings, context.shared.ports.taken, pin=self.pin)
