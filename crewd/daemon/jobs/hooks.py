"""Delivering one event to its conditional hook."""

import threading

from crewd.conditional_hooks import running
from crewd.daemon.jobs.context import Context
from crewd.daemon.repo.orders import Deliver


def run(order: Deliver, context: Context, cancel: threading.Event) -> str | None:
    failure = running.deliver(order.snapshot.scope(), order.event, cancel)
    return None if cancel.is_set() else failure
