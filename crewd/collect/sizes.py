"""The bytes that deleting something would free, and whether a figure from earlier still holds."""

import collections
import heapq
import itertools
import os
import threading
import time
from collections.abc import Container, Iterator
from concurrent.futures import ThreadPoolExecutor

from msgspec import Struct

from crewd.collect import scan
from crewd.files import folders
from crewd.model import Worktree
from crewd.processes import process

_TRUSTED_FOR = 6 * 3600
"""Seconds. A package cache that is pruned changes what is shared, and leaves no trace in the worktree."""
_MOST_FOLDERS, _MOST_FILES = 200, 20
_BATCHES, _SMALLEST_BATCH = 10, 4
_LARGE = 2000
"""Blocks of 512 bytes."""


class Size(Struct, frozen=True):
    bytes: int
    measured_at: float
    watched: str
    """The top folders and largest files, joined by NUL, since a list of them for each worktree would add up."""
    stamp: int


class Sizes:
    """Measures a repo's worktrees, but for those whose last size still holds. One thread uses it."""

    def __init__(self) -> None:
        self._known: dict[str, Size] = {}

    def keep_only(self, ids: Container[str]) -> None:
        self._known = {id: size for id, size in self._known.items() if id in ids}

    def in_batches(
        self, changes: dict[Worktree, float | None], workers: int, cancel: threading.Event
    ) -> Iterator[tuple[dict[str, int], float]]:
        """Bytes by id, and when the batch began. `changes` has when each last changed, or None to measure anyway."""
        began_at, current = time.time(), {}
        for worktree, changed_at in changes.items():
            known = self._known.get(worktree.id)
            if known and changed_at is not None and changed_at < known.measured_at and _still_holds(known):
                current[worktree.id] = known.bytes
        yield current, began_at

        def unless_cancelled(worktree: Worktree) -> Size | None:
            return None if cancel.is_set() else measure(worktree.path, worktree.admin)

        rest = [worktree for worktree in changes if worktree.id not in current]
        with ThreadPoolExecutor(workers) as pool:
            results = zip(rest, pool.map(unless_cancelled, rest), strict=True)
            while batch := list(itertools.islice(results, max(_SMALLEST_BATCH, len(rest) // _BATCHES))):
                if sizes := {worktree.id: size for worktree, size in batch if size}:
                    self._known |= sizes
                    yield {id: size.bytes for id, size in sizes.items()}, min(s.measured_at for s in sizes.values())


def measure(*tops: str) -> Size:
    """A file with a hard link outside `tops` frees nothing. For a worktree, give its path and its admin directory."""
    began = time.time()
    watched = _top_folders(tops)
    stamp = _stamp(watched)  # before the walk, so that a change during it shows afterwards
    blocks, large = 0, []
    linked: collections.Counter[bytes] = collections.Counter()
    for top in filter(os.path.lexists, tops):
        own, shared, files = _with_find(top) or _by_walking(top)
        blocks += own
        linked.update(shared)
        large += files
    for row, seen in linked.items():
        _, links, size = row.split()
        if seen >= int(links):
            blocks += int(size)
    largest = [path for _, path in heapq.nlargest(_MOST_FILES, large)]
    return Size(blocks * 512, began, "\0".join(watched + largest), stamp ^ _stamp(largest))


def of_few_files(*tops: str) -> int:
    """With no process, and nothing remembered."""
    return scan.bytes_held(row for top in filter(os.path.lexists, tops) for row in scan.by_walking(top))


def _still_holds(size: Size) -> bool:
    """False once a name has come or gone in a top folder, a large file has changed, or some hours have passed."""
    return 0 <= time.time() - size.measured_at < _TRUSTED_FOR and _stamp(size.watched.split("\0")) == size.stamp


def _stamp(paths: list[str]) -> int:
    stamp = 0
    for path in paths:
        try:
            stamp ^= hash((path, os.lstat(path).st_mtime_ns))
        except OSError:
            continue
    return stamp


def _top_folders(tops: tuple[str, ...]) -> list[str]:
    """The shallowest folders. Of a dependency folder, only those that an install changes."""
    found, pending = list(tops), collections.deque(tops)
    while pending and len(found) < _MOST_FOLDERS:
        folder = pending.popleft()
        try:
            names = folders.listing(folder)
        except OSError:
            continue
        inner = [entry.path for entry in names.values() if entry.is_dir(follow_symlinks=False)]
        if folder.endswith("/node_modules"):
            found += [path for path in inner if os.path.basename(path).startswith(".")]
        elif not folder.endswith("/site-packages"):
            found += inner
            pending += inner
    return found[:_MOST_FOLDERS]


_Tally = tuple[int, list[bytes], list[tuple[int, str]]]
"""The blocks that nothing shares; "inode links blocks" for each name of a hard-linked file; and the large files."""


def _with_find(top: str) -> _Tally | None:
    """Three times as fast as a walk in Python, and several can run at once. None where there is no GNU find."""
    if not (find := scan.gnu_find()):
        return None
    shared = ["!", "-type", "d", "-links", "+1", "-printf", r"%i %n %b\0"]
    large = ["-type", "f", "-size", f"+{_LARGE}", "-printf", r"/%b %p\0"]
    argv = [find, top, "-xdev", *shared, "-o", *large, "-o", "-printf", r"%b\0"]
    rows = collections.Counter(process.run(argv, timeout=scan.WALK_SECONDS).stdout.split(b"\0")[:-1])
    own, linked, files = 0, [], []
    for row, count in rows.items():
        if row.isdigit():
            own += int(row) * count
        elif row.startswith(b"/"):
            blocks, _, path = row[1:].partition(b" ")
            own += int(blocks)
            files.append((int(blocks), os.fsdecode(path)))
        else:
            linked += [row] * count
    return own, linked, files


def _by_walking(top: str) -> _Tally:
    own, linked, files = 0, [], []
    for row in scan.by_walking(top):
        if row.links > 1 and row.kind != "d":
            linked.append(b"%d %d %d" % (row.inode, row.links, row.blocks))
            continue
        own += row.blocks
        if row.blocks > _LARGE:
            files.append((row.blocks, f"{top}/{row.path}"))
    return own, linked, files
