"""Keeping a repo's spares in step with its base."""

from crewd.daemon.jobs.job import Context, Job
from crewd.prepare.demand import Demand


class Refill(Job[float | None], frozen=True):
    workers, warning = 1, "cannot refill spares"
    paused: bool

    def run(self, context: Context) -> float | None:
        """The seconds after which there is more to do, if there is."""
        snapshot, view, stock = context.snapshot, context.snapshot.view, context.caches.stock
        if not (view and snapshot.active and snapshot.config.prepare_enabled):
            stock.clear()
        elif not self.paused and not context.cancel.is_set():
            managed = tuple(tree.worktree for tree in snapshot.trees.values() if tree.record.managed)
            defaults, latest = snapshot.config.settings.defaults, snapshot.memory.last_new_worktree
            demand = Demand(view.repo, snapshot.settings, defaults, view.base, managed, latest)
            return stock.refill(demand, context.cancel)
        return None
