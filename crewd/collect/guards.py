"""The guards that the worktree registry alone can answer."""

import collections
import fnmatch
import functools
import os
import re
from collections.abc import Sequence

from crewd import system
from crewd.collect import links
from crewd.config.roots import Roots
from crewd.config.schema import RepoSettings
from crewd.files import folders, paths
from crewd.git.base import Base, is_long_lived
from crewd.git.locate import pointer
from crewd.messages import text
from crewd.model import Reason, Worktree

_CLAUDE_LOCK = re.compile(r"claude (?:session|agent) .+ \(pid ([0-9]{1,9})(?: start ([^()]+))?\)")


def is_stale_lock(lock: str) -> bool:
    match = _CLAUDE_LOCK.fullmatch(lock.strip())
    return match is not None and int(match[1]) > 0 and not system.is_alive(int(match[1]), match[2])


def _fault(repo_path: str, worktree: Worktree) -> Reason:
    if worktree.fault == "symlink":
        return Reason("protected", "its path has become a symbolic link")
    forget, repair = to_forget(repo_path, worktree), f"git -C {text.shell_word(repo_path)} worktree repair"
    if worktree.fault == "missing":
        return Reason("unknown", f"its directory is missing; `{forget}` forgets it, and `{repair} NEW` follows a move")
    if os.path.isdir(f"{worktree.path}/.git"):
        return Reason("unknown", f"another repo is in its place; move that away, then run `{forget}`")
    return Reason("unknown", f"its .git file does not point at this repo; run `{repair}`")


def to_forget(repo_path: str, worktree: Worktree) -> str:
    """The command that makes git forget a worktree whose directory has gone."""
    command = f"git -C {text.shell_word(repo_path)} worktree"
    unlock = "" if worktree.lock is None else f"{command} unlock {text.shell_word(worktree.path)} && "
    return f"{unlock}{command} prune"


class Guards:
    def __init__(
        self, settings: RepoSettings, base: Base, worktrees: Sequence[Worktree], checked_out: list[str | None]
    ):
        """`checked_out` has the branch of every checkout, the main one included."""
        self._roots = Roots(settings)
        self._base, self._repo_path = base, settings.path
        self._protected = settings.gc.protect
        self._worktrees = worktrees
        self._checkouts = collections.Counter(checked_out)
        self._inside: dict[str, str] = {}
        for path in settings.path, *(worktree.path for worktree in worktrees if worktree.fault != "missing"):
            folder = os.path.dirname(path)
            while folder not in self._inside:
                self._inside[folder] = path
                folder = os.path.dirname(folder)

    @functools.cached_property
    def _links(self) -> dict[str, str]:
        return links.into_worktrees(self._repo_path, self._worktrees)

    def of(self, worktree: Worktree) -> tuple[Reason, ...]:
        reasons = [_fault(self._repo_path, worktree)] if worktree.fault else []
        if not self._roots.manages(worktree.path):
            reasons.append(Reason("unmanaged", "it is outside the worktree roots"))
        if branch := worktree.branch:
            protected = any(fnmatch.fnmatchcase(branch, pattern) for pattern in self._protected)
            if protected or branch in self._base.branches or is_long_lived(branch):
                reasons.append(Reason("protected", f"{branch} is a long-lived branch"))
            elif self._checkouts[branch] > 1:
                reasons.append(Reason("protected", f"{branch} is also checked out elsewhere"))
        if inner := self._inside.get(worktree.path):
            reasons.append(Reason("nested", f"it holds the worktree {os.path.relpath(inner, worktree.path)}"))
        if link := self._links.get(worktree.path):
            reasons.append(Reason("linked", f"{link} points into it"))
        if not worktree.checked_out:
            reasons.append(Reason("operation", "a checkout has not finished, or index.lock was left behind"))
        if worktree.lock is not None and not is_stale_lock(worktree.lock):
            reasons.append(Reason("locked", f"locked: {worktree.lock[:200]}" if worktree.lock else "locked"))
        return tuple(reasons)

    def strays(self) -> list[str]:
        """Folders in the repo's own roots that are no checkout, and any that git has forgotten as one of its own."""
        found, repo_path, known = [], self._repo_path, {worktree.path for worktree in self._worktrees}
        for root in self._roots.present():
            # A root that holds the repo itself, or that other repos share, is full of other things.
            exclusive = root in self._roots.own_folders and not paths.within(repo_path, root)
            for path in folders.children(root):
                if path in known or path in self._inside or os.path.basename(path).startswith("."):
                    continue
                admin = pointer(f"{path}/.git", "gitdir: ")
                if admin and not os.path.exists(admin):
                    if exclusive or paths.within(admin, repo_path):
                        found.append(path)
                elif exclusive and os.path.isdir(path) and not os.path.lexists(f"{path}/.git"):
                    found.append(path)
        return found
