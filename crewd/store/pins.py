"""Pins and the pause. Each is an empty file, so that no damage to a file's content can lift one."""

import contextlib
import os

from crewd.files import documents, folders, paths

PAUSE = "pause"


def current() -> frozenset[str]:
    """The ids of pinned worktrees, and `PAUSE` while crewd is paused."""
    return frozenset(map(os.path.basename, folders.children(paths.state("holds"))))


def place(name: str) -> None:
    documents.write_whole(paths.state("holds", name), b"")


def lift(name: str) -> None:
    with contextlib.suppress(FileNotFoundError):
        os.unlink(paths.state("holds", name))
