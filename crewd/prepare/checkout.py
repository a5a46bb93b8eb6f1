"""Telling when a new worktree's checkout is whole."""

import functools
import os
import time

from crewd.git.command import fields, git
from crewd.messages.errors import GitError

_NEVER_CHECKED_OUT = ".claude/"
"""Claude's desktop app leaves this out of its last stage."""
_SETTLED_AFTER = 10


def is_whole(admin: str) -> bool:
    """Some tools add a worktree empty, check out a few paths, and only then the rest."""
    try:
        index = os.stat(f"{admin}/index")
    except (FileNotFoundError, NotADirectoryError):
        return False
    if os.path.exists(f"{admin}/index.lock"):
        return False
    if os.path.exists(f"{admin}/ORIG_HEAD"):  # left by the reset that ends an ordinary `git worktree add`
        return True
    try:
        present, missing = _count_files(admin, (index.st_ino, index.st_mtime_ns))
    except GitError:  # a branch with no commit yet has nothing to check out
        return True
    # A few files that stay missing were deleted by someone, and no further stage will bring them.
    return not missing or (missing < present and time.time() - index.st_mtime > _SETTLED_AFTER)


@functools.lru_cache(maxsize=64)
def _count_files(admin: str, index_version: tuple[int, int]) -> tuple[int, int]:
    """How many of HEAD's files the index has, and how many it lacks."""
    deleted = git(admin, "diff-index", "--cached", "-z", "--name-only", "--no-renames", "--diff-filter=D", "HEAD", "--")
    missing = [path for path in fields(deleted) if not path.startswith(_NEVER_CHECKED_OUT)]
    return git(admin, "ls-files", "-z").count("\0"), len(missing)
