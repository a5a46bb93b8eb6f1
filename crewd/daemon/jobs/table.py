"""Which job serves each order, and in which pool."""

import operator
import threading
from collections.abc import Callable
from typing import Any

from crewd.collect.observe import WORKERS
from crewd.collect.remove import Refused
from crewd.daemon.jobs import fetch, hooks, inspect, prepare, read, remove, restore, sizes, spares, trash
from crewd.daemon.jobs.context import Context
from crewd.daemon.repo import orders
from crewd.daemon.repo.orders import Failure, Order
from crewd.daemon.runtime.queue import WorkQueue
from crewd.messages.errors import CrewdError
from crewd.store import log

_Job = Callable[[Any, Context, threading.Event], object]
# Separate pools, so that a new worktree never waits for a sweep, nor a sweep for the network.
_JOBS: dict[type[Order], tuple[_Job, int]] = {
    orders.Read: (read.run, 4),
    orders.Prepare: (prepare.run, 96),
    orders.Inspect: (inspect.run, 4),
    orders.Act: (remove.run, WORKERS),
    orders.Restore: (restore.run, 4),
    orders.Shrink: (trash.shrink, 8),  # deleting mostly waits for the disk
    orders.Tidy: (trash.tidy, 4),
    orders.Fetch: (fetch.run, 256),
    orders.Deliver: (hooks.run, 16),
    orders.Measure: (sizes.run, 2),
    orders.Refill: (spares.run, 1),
}
_QUEUES = {kind: WorkQueue[Callable[[], None]](kind.__name__, _JOBS[kind][1], operator.call) for kind in _JOBS}


def queue_for(order: Order) -> WorkQueue[Callable[[], None]]:
    return _QUEUES[type(order)]


def run(order: Order, context: Context, cancel: threading.Event) -> object:
    """Never raises, so that one broken repo stops nothing else."""
    try:
        return _JOBS[type(order)][0](order, context, cancel)
    except Refused as refusal:
        return Failure(refusal.cause, reasons=refusal.reasons)
    except (CrewdError, OSError) as error:
        return Failure.of(error)
    except Exception as error:
        log.bug(repo=order.snapshot.settings.path)
        return Failure(f"unexpected {error!r}", "see `crewctl logs`")
