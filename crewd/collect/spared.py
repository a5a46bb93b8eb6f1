"""Changes to installed dependencies that outlived their folder, and putting them back over the next install.

They wait in their own places, so that they are there even if nothing is ever installed. An installer would trip over
such a half-empty folder, or wipe it, so they step aside into the admin directory while a hook runs.
"""

import contextlib
import os
import shutil
from collections.abc import Collection

from msgspec import Struct

from crewd.files import folders
from crewd.model import Worktree
from crewd.store import versioned

_LIST, _ASIDE = "crewd-spared.json", "crewd-spared"


class Spared(Struct, frozen=True):
    paths: list[str] = []
    waiting: bool = False
    """Whether the rest of their folders has yet to be installed again."""


def read(admin: str) -> Spared:
    return versioned.read(f"{admin}/{_LIST}", Spared) or Spared()


def remember(tree: str, admin: str, paths: Collection[str]) -> None:
    """Call when the folders around `paths` are freed."""
    earlier = read(admin)
    waiting = {*paths, *(earlier.paths if earlier.waiting else ())}
    present = [path for path in waiting if any(os.path.lexists(f"{top}/{path}") for top in (tree, f"{admin}/{_ASIDE}"))]
    if present or earlier.paths:
        versioned.write(f"{admin}/{_LIST}", Spared(sorted(present), waiting=True))


def set_aside(worktree: Worktree) -> None:
    """Call before a preparation runs its first command or takes a spare."""
    spared = read(worktree.admin)
    for path in spared.paths if spared.waiting else ():
        source = f"{worktree.path}/{path}"
        if not folders.is_real(worktree.path, os.path.dirname(path)) or not os.path.lexists(source):
            continue
        if os.path.lexists(f"{worktree.admin}/{_ASIDE}/{path}"):
            continue  # a preparation was cut short, and what is in the worktree is its installer's
        _move(source, f"{worktree.admin}/{_ASIDE}/{path}")
        with contextlib.suppress(OSError):  # it stops at the first folder that holds something else
            os.removedirs(os.path.dirname(source))


def reapply(worktree: Worktree, *, installed: bool = False) -> list[str]:
    """Call after each preparation and its receipt. Returns a sentence for each file that could not be put back.

    `installed` says that its commands ran and succeeded, so that later ones need not make way for these files.
    """
    aside = f"{worktree.admin}/{_ASIDE}"
    if not os.path.isdir(aside):
        return []
    spared, missing = read(worktree.admin), []
    for path in spared.paths:
        source, target = f"{aside}/{path}", f"{worktree.path}/{path}"
        if not os.path.lexists(source):
            continue
        # Through a link, the file would land in a package store or another checkout.
        if not folders.is_real(worktree.path, os.path.dirname(path)):
            missing.append(f"your {path} was not put back, since its folder is now a link; it is {source}")
            continue
        try:
            _move(source, target)
            os.utime(target, follow_symlinks=False)  # newer than the install, and than anything compiled from it
        except OSError as error:
            missing.append(f"your {path} was not put back ({error.strerror}); it is {source}")
    if not missing:
        folders.delete(aside)
        versioned.write(f"{worktree.admin}/{_LIST}", Spared(spared.paths, spared.waiting and not installed))
    return missing


def _move(source: str, target: str) -> None:
    """Replaces the target's name, never its content, which a package store may share."""
    os.makedirs(os.path.dirname(target), exist_ok=True)
    if os.path.isdir(source) and not os.path.islink(source):  # a repository, in the place of an installed package
        folders.delete(target)
        shutil.move(source, target)
        return
    if os.lstat(source).st_dev == os.stat(os.path.dirname(target)).st_dev:
        with contextlib.suppress(OSError):  # two mounts of one device refuse it too
            os.replace(source, target)
            return
    draft = f"{target}.crewd-draft"
    folders.delete(draft)
    shutil.copy2(source, draft, follow_symlinks=False)
    os.replace(draft, target)
    os.unlink(source)
