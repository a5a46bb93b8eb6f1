"""The slow deleting that follows a removal."""

from typing import Literal

from crewd.collect import pool, slim, stacks, stand_in, trash
from crewd.collect.trash import Entry
from crewd.daemon.jobs.job import Context, Job
from crewd.git.view import View

Shrunk = tuple[Entry | None, int]
"""What is left of the entry, and the bytes freed."""


class Shrink(Job[Shrunk], frozen=True):
    workers = 8  # deleting mostly waits for the disk
    entry: Entry
    how: Literal["slim", "expire", "empty"]

    def run(self, context: Context) -> Shrunk:
        if self.how == "expire":
            return slim.expire(self.entry, context.snapshot.settings.base)
        return slim.slim(self.entry) if self.how == "slim" else (None, trash.empty(self.entry))


class Tidy(Job[None], frozen=True):
    warning = "cannot delete merged branches"
    view: View
    just_removed: tuple[Entry, ...]

    def run(self, context: Context) -> None:
        stand_in.dismiss_once_unneeded(self.just_removed)
        stacks.tidy(self.view.repo, self.view.base, self.just_removed)
        pool.refresh(self.view.repo)
