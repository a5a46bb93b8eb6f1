"""One walk over a worktree's files: what changed last, what is nested in it, and a fingerprint of it all."""

import contextlib
import os
import threading
import time

from msgspec import Struct

from crewd.files import folders
from crewd.messages.errors import CrewdError
from crewd.model import Activity

MAX_FILES = 2_000_000
_GIT_TRACES = ("HEAD", "index", "logs/HEAD", "FETCH_HEAD", "reftable/tables.list")
_CHANGED_BY_LOOKING = (".DS_Store", "sharedindex.")
"""Finder writes the first. git touches the second whenever it reads a split index."""
# Each system call hands the interpreter over, so two walks at once take far longer than one after the other.
_one_at_a_time = threading.Lock()


class Survey(Struct, frozen=True):
    """Paths are relative, so that it reads the same after a move."""

    fingerprint: int
    newest: Activity
    repos: tuple[str, ...]
    caches: tuple[str, ...]


def survey(top: str) -> Survey:
    """Caches are passed over: their churn is not activity, and they hold no work."""
    with _one_at_a_time:
        return _survey(top)


def _survey(top: str) -> Survey:
    fingerprint = newest = files = 0
    newest_path = ""
    repos: list[str] = []
    caches: list[str] = []
    for folder, names in folders.walk(top):
        relative = folder[len(top) + 1 :]
        if relative and folders.is_repo(names):
            repos.append(relative)
            names.pop(".git" if ".git" in names else "objects")
        elif relative and (parts := list(folders.cache_parts(folder, names))):
            caches.append(relative)
            for name in parts:
                del names[name]
        stamps: list[tuple[str, int, int, int]] = []
        for name, entry in names.items():
            if entry.is_dir(follow_symlinks=False) or name.startswith(_CHANGED_BY_LOOKING):
                continue
            try:
                status = entry.stat(follow_symlinks=False)
            except FileNotFoundError:
                continue
            modified, changed = status.st_mtime_ns, status.st_ctime_ns
            stamps.append((name, modified, changed, status.st_size))
            # A file can claim any modification time, but not one after its last real change.
            if modified > newest and changed > newest and name not in folders.LINKABLE_DEPENDENCIES:
                newest, newest_path = min(modified, changed), os.path.join(relative, name)
        if stamps:
            fingerprint ^= hash((relative, frozenset(stamps)))
        if (files := files + len(names)) > MAX_FILES:
            raise CrewdError(f"it holds more than {MAX_FILES:,} files outside its dependency folders")
    return Survey(fingerprint, Activity(newest / 1e9, f"{newest_path} changed"), tuple(repos), tuple(caches))


def git_activity(admin: str) -> Activity:
    """When git last acted in the worktree: the cheap part of its idle time."""
    times = []
    for name in _GIT_TRACES:
        with contextlib.suppress(OSError):
            status = os.stat(f"{admin}/{name}")
            times.append(min(status.st_mtime, status.st_ctime))
    return Activity(max(times, default=time.time()), "git was used")
