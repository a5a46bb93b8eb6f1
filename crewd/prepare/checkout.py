"""Telling when a new worktree's checkout is whole."""

import functools
import os
import time

from crewd.git import registry
from crewd.git.command import fields, git
from crewd.messages.errors import GitError
from crewd.model import Worktree

_NEVER_CHECKED_OUT = ".claude/"
"""Claude's desktop app leaves this out of its last stage."""
_MOSTLY_THERE_FOR, _PARTLY_THERE_FOR = 10, 120
"""Seconds after which missing files are taken to be missing on purpose."""


def is_whole(worktree: Worktree, *, trust: bool = False) -> bool:
    """Some tools add a worktree empty, check out a few paths, and only then the rest.

    With `trust`, the user has asked for it as it is.
    """
    admin, tree = worktree.admin, worktree.path
    try:
        index, folder, names = os.stat(f"{admin}/index"), os.stat(tree), os.listdir(tree)
    except (FileNotFoundError, NotADirectoryError):
        return False
    if not registry.is_checked_out(admin):
        return False
    # ORIG_HEAD is left by the reset that ends an ordinary `git worktree add`.
    if trust or (os.path.exists(f"{admin}/ORIG_HEAD") and names != [".git"]):
        return True
    try:
        total, missing = _count_files(admin, tree, (index.st_ino, index.st_mtime_ns, folder.st_mtime_ns))
    except GitError:  # a branch with no commit yet has nothing to check out
        return True
    still_for = time.time() - max(index.st_mtime, folder.st_mtime)
    patience = _MOSTLY_THERE_FOR if 2 * missing < total else _PARTLY_THERE_FOR
    return not missing or (missing < total and still_for > patience)


@functools.lru_cache(maxsize=64)
def _count_files(admin: str, tree: str, version: tuple[int, ...]) -> tuple[int, int]:
    """How many files HEAD has, and how many of them the index or the disk lacks."""
    deleted = git(admin, "diff-index", "-z", "--name-only", "--no-renames", "--diff-filter=D", "HEAD", "--", tree=tree)
    missing = [path for path in fields(deleted) if not path.startswith(_NEVER_CHECKED_OUT)]
    return git(admin, "ls-tree", "-rz", "--name-only", "HEAD").count("\0"), len(missing)
