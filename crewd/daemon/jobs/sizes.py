"""Measuring worktrees. Sizes are reported as they come, since a large pile takes minutes."""

from crewd.collect.observe import WORKERS
from crewd.daemon.jobs.job import Context, Job, Message
from crewd.daemon.repo.state import Tree


class Measure(Job[None], frozen=True):
    workers, warning = 2, "cannot measure sizes"
    trees: tuple[Tree, ...]
    asked: bool
    measured: Message

    def run(self, context: Context) -> None:
        context.caches.sizes.keep_only(context.snapshot.trees)
        changes = {tree.worktree: tree.changed_at if tree.record.measured_at else None for tree in self.trees}
        for sizes, began_at in context.caches.sizes.in_batches(changes, WORKERS if self.asked else 1, context.cancel):
            context.send(self.measured, sizes, began_at)
