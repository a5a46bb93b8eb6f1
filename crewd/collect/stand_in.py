"""Taking an admin directory out of the registry without failing other people's git commands.

Most git commands list the worktrees, and die if one that they have begun to read vanishes. So the directory is swapped
for a stand-in, which serves those commands and which later ones pass over, since it has no `gitdir` file.
"""

import contextlib
import os
import shutil
import time
from collections.abc import Sequence

from crewd import system
from crewd.collect.trash import Entry
from crewd.files import folders
from crewd.git import registry
from crewd.model import Repo

NEEDED_FOR = 0.2
"""Seconds. git is between two system calls, so this has only to outlast its being descheduled."""
_MARK = "crewd-stand-in"


def _staging(entry: Entry) -> str:
    return f"{entry.admin}.swap"


def withdraw(entry: Entry) -> None:
    """Move the live admin directory into the trash."""
    os.makedirs(f"{_staging(entry)}/{_MARK}")
    for name in "commondir", "HEAD":
        shutil.copyfile(f"{entry.live_admin}/{name}", f"{_staging(entry)}/{name}")
    if not system.exchange(entry.live_admin, _staging(entry)):
        os.rename(entry.live_admin, entry.admin)
    settle(entry)


def settle(entry: Entry) -> None:
    """Finish a `withdraw`, on whichever side of the swap it stopped."""
    if os.path.exists(f"{_staging(entry)}/gitdir"):
        os.rename(_staging(entry), entry.admin)
    folders.delete(_staging(entry))


def dismiss(admin: str) -> None:
    """Delete `admin` if it is a stand-in. The mark goes last, so that this can be repeated."""
    if os.path.isdir(f"{admin}/{_MARK}"):
        for name in "commondir", "HEAD":
            folders.delete(f"{admin}/{name}")
        folders.delete(admin)


def dismiss_once_unneeded(just_removed: Sequence[Entry]) -> None:
    if just_removed:
        time.sleep(NEEDED_FOR)
    for entry in just_removed:
        dismiss(entry.live_admin)


def dismiss_all(repo: Repo) -> None:
    for admin in registry.admins(repo):
        with contextlib.suppress(OSError):  # harmless until the next try, and `git gc` prunes it too
            dismiss(admin)
