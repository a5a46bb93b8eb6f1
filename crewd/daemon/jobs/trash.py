"""The slow deleting that follows a removal."""

import threading
import time

from crewd.collect import pool, slim, stacks, stand_in, trash
from crewd.daemon.jobs.context import Context
from crewd.daemon.repo.orders import Shrink, Shrunk, Tidy


def shrink(order: Shrink, context: Context, cancel: threading.Event) -> Shrunk:
    if order.how == "empty":
        return Shrunk(None, trash.empty(order.entry))
    if order.how == "expire":
        return Shrunk(*slim.expire(order.entry, order.snapshot.settings.base))
    return Shrunk(*slim.slim(order.entry))


def tidy(order: Tidy, context: Context, cancel: threading.Event) -> None:
    if order.stand_ins:
        time.sleep(stand_in.NEEDED_FOR)
    for admin in (admins := set(order.stand_ins)):
        stand_in.dismiss(admin)
    just_removed = [entry for entry in order.snapshot.entries.values() if entry.live_admin in admins]
    stacks.tidy(order.view.repo, order.view.base, just_removed)
    pool.refresh(order.view.repo)
