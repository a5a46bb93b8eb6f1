"""Measuring worktrees. Sizes are reported as they come, since a large pile takes minutes."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

from crewd.collect import sizes
from crewd.collect.observe import WORKERS
from crewd.daemon.jobs.context import Context
from crewd.daemon.repo.lifecycle.sizes import measured
from crewd.daemon.repo.orders import Measure
from crewd.daemon.repo.state import Tree

_REPORTS = 10


def run(order: Measure, context: Context, cancel: threading.Event) -> None:
    context.sizes = {id: size for id, size in context.sizes.items() if id in order.snapshot.trees}

    def measure(tree: Tree) -> tuple[str, int]:
        worktree, earlier = tree.worktree, context.sizes.get(tree.worktree.id)
        is_unchanged = earlier and tree.changed_at < min(earlier.measured_at, tree.record.measured_at)
        if not (earlier and is_unchanged and sizes.still_holds(earlier)):
            context.sizes[worktree.id] = sizes.measure(worktree.path, worktree.admin)
        return worktree.id, context.sizes[worktree.id].bytes

    batch = max(2 * WORKERS, len(order.trees) // _REPORTS)
    with ThreadPoolExecutor(WORKERS if order.askers else 1) as pool:
        for start in range(0, len(order.trees), batch):
            if not cancel.is_set():
                began_at = time.time()
                context.send(measured, dict(pool.map(measure, order.trees[start : start + batch])), began_at)
