"""Keeping a repo's spares in step with its base."""

import threading

from crewd.daemon.jobs.context import Context
from crewd.daemon.repo.orders import Refill
from crewd.prepare import forecast


def run(order: Refill, context: Context, cancel: threading.Event) -> float | None:
    snapshot, view = order.snapshot, order.snapshot.view
    if not (view and snapshot.active and snapshot.config.prepare_enabled):
        context.stock.clear()
        return None
    if order.paused or cancel.is_set():
        return None
    managed = tuple(tree.worktree for tree in snapshot.trees.values() if tree.record.managed)
    defaults = snapshot.config.settings.defaults
    wanted = forecast.Order(view.repo, snapshot.settings, defaults, view.base, managed, order.last_new_worktree)
    return context.stock.refill(wanted, cancel)
