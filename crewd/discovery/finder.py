"""Keeping the list of discovered repos up to date. One thread uses a `Finder`."""

import contextlib
import os
import sys
import time

from msgspec import Struct

from crewd.config import load
from crewd.discovery import remembered, traces
from crewd.git import locate

_FORGET_AFTER = 1800
"""How often every trace is read afresh: a folder that an agent once opened may have become a repo since."""
_JUST_BEFORE = 60
"""A tool may list a project a little after it has made the first worktree there."""
_POLL_ON_MACOS = 5
"""There, a watch on the home directory costs time for every change anywhere below it."""


class Discovered(Struct, frozen=True):
    repos: dict[str, float]
    """Each repo, with the time from which its worktrees count as new. Older ones are adopted."""
    watch: list[str]
    """Files and folders whose change calls for another look. They may not exist."""
    again_in: float | None
    """Seconds until the next look, while a tool is still writing. No event will mark the end of that."""


class Finder:
    def __init__(self) -> None:
        self._started = time.time()
        self._saved = remembered.read()
        self._repos = dict.fromkeys(self._saved, self._started)
        self._start_afresh()

    def _start_afresh(self) -> None:
        self._traces = traces.all_traces()
        self._followed: set[str] = set()
        self._forget_at = time.monotonic() + _FORGET_AFTER

    def look(self, *hints: str) -> Discovered:
        """`hints` are folders where an agent is known to be working."""
        if time.monotonic() > self._forget_at:
            self._start_afresh()
        for hint in hints:
            self._follow(hint)
        for trace in self._traces:
            for path in trace.read_if_changed():
                if path not in self._followed and (self._follow(path) or trace.again_in is None):
                    self._followed.add(path)
        self._drop_the_gone()
        if sorted(self._repos) != self._saved:
            with contextlib.suppress(OSError):  # a full disk must not stop discovery; the next look tries again
                remembered.write(sorted(self._repos))
                self._saved = sorted(self._repos)
        waits = [trace.again_in for trace in self._traces if trace.again_in is not None]
        if sys.platform == "darwin":
            return Discovered(dict(self._repos), [], min([*waits, _POLL_ON_MACOS]))
        return Discovered(dict(self._repos), [trace.place for trace in self._traces], min(waits, default=None))

    def _follow(self, path: str) -> bool:
        repo = traces.repo_of(path)
        if repo and repo not in self._repos:
            self._repos[repo] = self._in_use_since(path)
        return repo is not None

    def _in_use_since(self, path: str) -> float:
        """Just before the worktree at `path` was made, if that was only now."""
        since = max(self._started, time.time() - _JUST_BEFORE)
        with contextlib.suppress(OSError):
            admin = locate.git_dir_of(locate.checkout_around(path) or path)
            born = os.stat(f"{admin}/commondir").st_mtime
            since = max(self._started, born - 0.1)
        return since

    def _drop_the_gone(self) -> None:
        if gone := [repo for repo in self._repos if not load.still_exists(repo)]:
            for repo in gone:
                del self._repos[repo]
            self._followed.clear()  # it may be cloned again
