"""Telling which worktrees nobody has touched, several times faster than a survey can.

It only spares a sweep from reading their files again. The last check before a removal takes nothing from it.
"""

import os
import re
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from msgspec import Struct

from crewd.collect import scan
from crewd.git.command import fields
from crewd.processes import process

_CLOCK_TICK = 0.02
"""Files get their times from a clock that may be this many seconds behind."""
_CACHE_NAMES = ("node_modules", "__pycache__")
_MOST_OTHER_CACHES = 4
"""`find` compares every folder with each of these. One that is not passed over only costs time."""
_AT_ONCE = 25


class Surveyed(Struct, frozen=True):
    tree: str
    admin: str
    caches: tuple[str, ...]
    began_at: float


def among(surveyed: Sequence[Surveyed], workers: int) -> set[str]:
    """The trees in which no file or folder has changed since their survey. None where there is no GNU find."""
    in_order = sorted((item for item in surveyed if item.began_at < time.time()), key=lambda item: item.began_at)
    if len(in_order) < 2 or not (find := scan.gnu_find()):
        return set()
    size = min(_AT_ONCE, len(in_order) // workers + 1)
    batches = [in_order[at : at + size] for at in range(0, len(in_order), size)]
    with ThreadPoolExecutor(workers) as pool:
        return {tree for trees in pool.map(lambda batch: _untouched(find, batch), batches) for tree in trees}


def _untouched(find: str, batch: list[Surveyed]) -> set[str]:
    owners = {top: item for item in batch for top in (item.tree, item.admin)}
    caches = [word for name in _CACHE_NAMES for word in ("-o", "-name", name)]
    caches += [word for item in batch for folder in _other_caches(item) for word in ("-o", "-path", folder)]
    newer = ["-newerct", f"@{batch[0].began_at - _CLOCK_TICK:.3f}", "-printf", r"%H\0%C@\0"]
    argv = [find, *owners, "-type", "d", "(", *caches[1:], ")", "-prune", "-o", *newer]
    done = process.run(argv, env={"LC_ALL": "C"}, timeout=scan.WALK_SECONDS)
    if done.returncode:
        return set()
    cells = fields(os.fsdecode(done.stdout))
    changes = ((owners[top], float(at)) for top, at in zip(cells[0::2], cells[1::2], strict=True))
    return {item.tree for item in batch} - {item.tree for item, at in changes if at > item.began_at - _CLOCK_TICK}


def _other_caches(item: Surveyed) -> list[str]:
    """As patterns for `find`. People keep their own files beside a virtualenv's, so only its `lib` is left out."""
    folders = [f"{item.tree}/{cache}" for cache in item.caches if os.path.basename(cache) not in _CACHE_NAMES]
    folders = [f"{top}/lib" if os.path.exists(f"{top}/pyvenv.cfg") else top for top in folders[:_MOST_OTHER_CACHES]]
    return [re.sub(r"[][*?\\]", r"\\\g<0>", folder) for folder in folders]
