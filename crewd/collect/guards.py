"""The guards that the worktree registry alone can answer."""

import collections
import fnmatch
import os
import re
from collections.abc import Sequence

from crewd import system
from crewd.config.roots import Roots
from crewd.config.schema import RepoSettings
from crewd.files import folders, paths
from crewd.git.base import Base
from crewd.model import Reason, Worktree

LONG_LIVED = (
    *("main", "master", "trunk", "develop", "development", "dev", "next", "stable", "staging", "production", "prod"),
    *(
        "gh-pages",
        "release",
        "release/*",
        "releases/*",
        "release-[0-9v]*",
        "stable/*",
        "maint",
        "[0-9]*.x",
        "v[0-9]*.x",
    ),
)
_CLAUDE_LOCK = re.compile(r"claude (?:session|agent) .+ \(pid ([0-9]{1,9})(?: start ([^()]+))?\)")
_FAULTS = {
    "symlink": Reason("protected", "its path has become a symbolic link"),
    "missing": Reason("unknown", "its directory is missing; `git worktree prune` forgets it"),
    "unlinked": Reason("unknown", "its .git file does not point at this repo; try `git worktree repair`"),
}


def is_stale_lock(lock: str) -> bool:
    match = _CLAUDE_LOCK.fullmatch(lock.strip())
    return match is not None and int(match[1]) > 0 and not system.is_alive(int(match[1]), match[2])


class Guards:
    def __init__(
        self, settings: RepoSettings, base: Base, worktrees: Sequence[Worktree], checked_out: list[str | None]
    ):
        """`checked_out` has the branch of every checkout, the main one included."""
        self._roots = Roots(settings)
        self._base = base
        self._long_lived = re.compile("|".join(map(fnmatch.translate, LONG_LIVED + settings.gc.protect)))
        self._checkouts = collections.Counter(checked_out)
        self._inside: dict[str, str] = {}
        for path in settings.path, *(worktree.path for worktree in worktrees if worktree.fault != "missing"):
            folder = os.path.dirname(path)
            while folder not in self._inside:
                self._inside[folder] = path
                folder = os.path.dirname(folder)

    def of(self, worktree: Worktree) -> tuple[Reason, ...]:
        reasons = [_FAULTS[worktree.fault]] if worktree.fault else []
        if not self._roots.manages(worktree.path):
            reasons.append(Reason("unmanaged", "it is outside the worktree roots"))
        if branch := worktree.branch:
            if branch in self._base.branches or self._long_lived.match(branch):
                reasons.append(Reason("protected", f"{branch} is a long-lived branch"))
            elif self._checkouts[branch] > 1:
                reasons.append(Reason("protected", f"{branch} is also checked out elsewhere"))
        if inner := self._inside.get(worktree.path):
            reasons.append(Reason("nested", f"it holds the worktree {os.path.relpath(inner, worktree.path)}"))
        if not worktree.checked_out:
            reasons.append(Reason("operation", "a checkout has not finished, or index.lock was left behind"))
        if worktree.lock is not None and not is_stale_lock(worktree.lock):
            reasons.append(Reason("locked", f"locked: {worktree.lock[:200]}" if worktree.lock else "locked"))
        return tuple(reasons)

    def strays(self, repo_path: str, known: set[str]) -> list[str]:
        """Folders in the roots that are no checkout at all. A root that holds the repo itself has too many to list."""
        return [
            path
            for root in self._roots.folders
            if not paths.within(repo_path, root)
            for path in folders.children(root)
            if path not in known and path not in self._inside and not os.path.basename(path).startswith(".")
            if os.path.isdir(path) and not os.path.lexists(f"{path}/.git")
        ]
