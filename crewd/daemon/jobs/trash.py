"""The slow deleting that follows a removal."""

import os
import threading
import time

from crewd.collect import expire, sizes, slim, stand_in, trash
from crewd.daemon.jobs.context import Context
from crewd.daemon.repo.orders import Shrink, Shrunk, Tidy
from crewd.messages.errors import CrewdError


def shrink(order: Shrink, context: Context, cancel: threading.Event) -> Shrunk:
    entry, left = order.entry, None
    before = sizes.measure(entry.tree).bytes
    if order.how == "empty":
        trash.empty(entry)
    elif not os.path.isdir(entry.repo.common):
        raise CrewdError(f"the repo is no longer at {entry.repo.path}", "`crewctl add` it where it is now")
    elif order.how == "expire":
        left = expire.expire(entry, order.snapshot.settings.base)
    else:
        left = trash.save(entry, stage="slim", holdings=slim.slim(entry, expire=False))
    return Shrunk(left, max(0, before - sizes.measure(entry.tree).bytes))


def tidy(order: Tidy, context: Context, cancel: threading.Event) -> None:
    if order.stand_ins:
        time.sleep(stand_in.NEEDED_FOR)
    for admin in order.stand_ins:
        stand_in.dismiss(admin)
