"""Telling when git has brought a lockfile that the worktree's install has not seen."""

import functools
import glob
import os

from msgspec import Struct

from crewd.config import lockfiles
from crewd.git import status
from crewd.git.status import Tracked
from crewd.messages.errors import CrewdError
from crewd.model import Worktree
from crewd.prepare import detect
from crewd.store import versioned

STAMP = "crewd-installed.json"
"""In the admin directory. It is written as each install ends, even a failed one: a new lockfile may be the fix."""
_NAMES = lockfiles.NAMES | lockfiles.OTHER_NAMES
_SAME_COMMAND = 2
"""Seconds by which `npm add` and the like may write the lockfile after the packages."""


class _Stamp(Struct):
    lockfiles: dict[str, str]
    """The blob of each, by its path."""
    index: tuple[int, int]
    """The version of the index that they were read from."""
    workdir: str = ""


def index_version(admin: str) -> tuple[int, int]:
    index = os.stat(f"{admin}/index")
    return index.st_ino, index.st_mtime_ns


def _blobs(tracked: list[Tracked], workdir: str) -> dict[str, str]:
    return {
        file.path: file.oid
        for file in tracked
        if file.path.rpartition("/")[2] in _NAMES and not file.skipped and file.path.isprintable()
        if detect.is_part_of(workdir, os.path.dirname(file.path))
    }


def stamp(admin: str, workdir: str, tracked: list[Tracked], index: tuple[int, int]) -> None:
    """`tracked` and `index` are from before the install, since git may bring a new lockfile during it."""
    versioned.write(f"{admin}/{STAMP}", _Stamp(_blobs(tracked, workdir), index, workdir), durable=False)


def changed_lockfiles(worktree: Worktree) -> tuple[str, ...]:
    """Those that are new since crewd's last install, unless someone has installed them since."""
    try:
        installed_at = os.stat(f"{worktree.admin}/{STAMP}").st_mtime
        changed = _changed(worktree.admin, worktree.path, installed_at, index_version(worktree.admin))
        return tuple(path for path in changed if not _installed_by_hand(f"{worktree.path}/{path}", installed_at))
    except (CrewdError, OSError):  # it was never installed, or is being removed
        return ()


@functools.lru_cache(maxsize=4096)
def _changed(admin: str, tree: str, installed_at: float, index: tuple[int, int]) -> tuple[str, ...]:
    """Cached, so that a sweep runs git only where the index or the stamp is new."""
    stamped = versioned.read(f"{admin}/{STAMP}", _Stamp)
    if stamped is None or stamped.index == index:
        return ()
    tracked = status.tracked(admin, tree, *(f":(glob)**/{name}" for name in _NAMES))
    if any(file.flag == "M" for file in tracked):  # no install can read a lockfile with a conflict in it
        return ()
    return tuple(path for path, blob in _blobs(tracked, stamped.workdir).items() if stamped.lockfiles.get(path) != blob)


def _installed_by_hand(lockfile: str, installed_at: float) -> bool:
    folder, name = os.path.split(lockfile)
    since = max(installed_at, os.stat(lockfile).st_mtime - _SAME_COMMAND)
    receipts = (manager.receipt for manager in lockfiles.MANAGERS if name in manager.lockfiles and manager.receipt)
    return any(
        os.lstat(path).st_mtime > since
        for receipt in receipts
        for path in glob.iglob(f"{glob.escape(folder)}/{receipt}")
    )
