"""Sorting what slimming left in a trash entry into what expires and what exists nowhere else."""

import filecmp
import os
import stat

from msgspec import Struct

from crewd import system
from crewd.collect import build_output, inspection, nested_repos, receipt
from crewd.collect.ledger import Ledger
from crewd.collect.trash import Entry
from crewd.files import folders


class Leftovers(Struct, frozen=True):
    unique: list[str]
    expiring: list[str] = []
    changed_dependencies: list[str] = []
    """Those of `expiring` that cannot be made again."""


def sort(entry: Entry, ledger: Ledger, tracked: set[str]) -> Leftovers:
    tracked_folders = folders.ancestors(tracked) | entry.submodules.keys()
    files, whole, cloned = _files(entry, tracked_folders)
    dirty, lossy = set(entry.dirty), set(ledger.tracked.unique)
    caches, spared = set(ledger.dependencies.parts), set(ledger.dependencies.spared)
    others = [path for path in files if (path not in tracked or path in lossy) and not folders.is_under(path, dirty)]
    made = receipt.left_by_preparation(entry.tree, entry.admin, others)
    unique, expiring = dirty | whole, []
    for path in others:
        if path in tracked:  # it goes only with the entry, for a restore needs it
            unique.update({path} - made)
        elif folders.is_under(path, caches):
            if folders.is_under(path, spared):  # the rest could not be deleted
                expiring.append(path)
        elif (
            path in made
            or path in cloned
            or build_output.matches(path, tracked, tracked_folders)
            or _holds_nothing_of_its_own(entry, path)
        ):
            expiring.append(path)
        else:
            unique.add(path)
    return Leftovers(sorted(unique), expiring, [p for p in expiring if p in spared and not p.endswith("/.gitignore")])


def _files(entry: Entry, tracked_folders: set[str]) -> tuple[list[str], set[str], set[str]]:
    """Its files; the folders that must stay whole; and those of the files that belong to a clean clone."""
    files, unreadable = list[str](), list[str]()
    whole, cloned, git_dirs, mounts = set[str](), set[str](), set[str](), system.mount_points()
    for folder, names in folders.walk(entry.tree, unreadable):
        relative = folder[len(entry.tree) + 1 :]
        is_repo = (
            relative not in tracked_folders and folders.is_repo(names) and not folders.is_under(relative, git_dirs)
        )
        in_clone = nested_repos.clean_clone_files(entry.tree, relative) if is_repo else []
        if folder in mounts or in_clone is None:
            whole.add(f"{relative}/")
            names.clear()
        elif is_repo:
            git_dirs.add(f"{relative}/.git")
            cloned.update(f"{relative}/{path}" for path in in_clone)
        elif not relative or relative in entry.submodules:
            names.pop(".git", None)
        files += [
            os.path.join(relative, name) for name, file in names.items() if not file.is_dir(follow_symlinks=False)
        ]
    whole.update(f"{folder[len(entry.tree) + 1 :]}/" for folder in unreadable)
    return files, whole, cloned | {path for path in files if git_dirs and folders.is_under(path, git_dirs)}


def _holds_nothing_of_its_own(entry: Entry, path: str) -> bool:
    """Litter, a socket, or a copy of the main checkout's file."""
    file, original = f"{entry.tree}/{path}", f"{entry.repo.path}/{path}"
    try:
        mode = os.lstat(file).st_mode
        if stat.S_ISLNK(mode):
            return inspection.is_litter(entry.repo, entry.tree, path, entry.path) or os.readlink(file) == os.readlink(
                original
            )
        return not stat.S_ISREG(mode) or (
            not os.path.samefile(file, original) and filecmp.cmp(file, original, shallow=False)
        )
    except OSError:
        return False
