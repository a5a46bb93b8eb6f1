"""Freeing what a trash entry need not hold. Only what is proven to exist elsewhere, or to be a cache, goes early."""

import contextlib
import filecmp
import fnmatch
import hashlib
import os
import re
import stat

from crewd import system
from crewd.collect.trash import Entry, Holdings
from crewd.files import folders
from crewd.git import status
from crewd.git.command import git, lines
from crewd.git.status import Tracked
from crewd.messages.errors import GitError

BUILD_FOLDERS = {
    *("dist", "build", "target", "coverage", "htmlcov", "_build", ".next", ".nuxt", ".output", ".svelte-kit"),
    *(".astro", ".turbo", ".parcel-cache", ".vite", ".nyc_output", ".gradle", ".tox", ".nox", ".hypothesis"),
}
BUILD_FILES = ("*.log", "*.pyc", "*.o", "*.class", "*.tsbuildinfo", ".coverage", ".eslintcache", ".DS_Store")
_BUILD_FILE = re.compile("|".join(map(fnmatch.translate, BUILD_FILES)))
_NAMES_SHOWN = 20


def slim(entry: Entry, *, expire: bool) -> Holdings:
    """Free tracked files and caches; with `expire`, build output and copies too. Says what is left."""
    tracked: set[str] = set()
    freed: list[str] = []
    for prefix, git_dir in entry.checkouts():
        tree = os.path.join(entry.tree, prefix).rstrip("/")
        files = status.tracked(git_dir, tree) if os.path.isdir(tree) else []
        tracked.update(os.path.join(prefix, file.path) for file in files)
        freed += _recoverable(git_dir, tree, files)
    for path in freed:
        os.unlink(path)
    return _sort_the_rest(entry, folders.ancestors(tracked), expire)


def _recoverable(git_dir: str, tree: str, files: list[Tracked]) -> list[str]:
    """The files that a checkout would make again, byte for byte."""
    same, filtered = [], []
    real_folders = {folder for folder in folders.ancestors(file.path for file in files) if _is_real(tree, folder)}
    for file in files:
        path = f"{tree}/{file.path}"
        if file.skipped or os.path.dirname(file.path) not in real_folders or not os.path.lexists(path):
            continue
        mode = os.lstat(path).st_mode
        usual = (0o755, 0o775) if file.mode == status.EXECUTABLE else (0o644, 0o664)
        if stat.S_ISLNK(mode) and _blob_id(path, mode, file.oid) == file.oid:
            same.append(path)
        elif stat.S_ISREG(mode) and stat.S_IMODE(mode) in usual:
            filtered.append(file) if _blob_id(path, mode, file.oid) != file.oid else same.append(path)
    return same + _same_through_filters(git_dir, tree, [file.path for file in filtered])


def _is_real(tree: str, folder: str) -> bool:
    return os.path.realpath(os.path.join(tree, folder)) == os.path.join(os.path.realpath(tree), folder).rstrip("/")


def _blob_id(path: str, mode: int, like: str) -> str:
    hasher = hashlib.new("sha1" if len(like) == 40 else "sha256", b"blob %d\0" % os.lstat(path).st_size)
    if stat.S_ISLNK(mode):
        hasher.update(os.fsencode(os.readlink(path)))
    else:
        with open(path, "rb") as file:
            while chunk := file.read(1 << 20):
                hasher.update(chunk)
    return hasher.hexdigest()


def _same_through_filters(git_dir: str, tree: str, files: list[str]) -> list[str]:
    """Line endings and LFS make a file differ from its blob; a lossy filter makes it unique."""
    staging = f"{git_dir}/crewd-compare"
    try:
        folders.delete(staging)
        if files:
            git(git_dir, "checkout-index", f"--prefix={staging}/", "-z", "--stdin", tree=tree, stdin=lines(files, "\0"))
        return [f"{tree}/{path}" for path in files if _identical(f"{tree}/{path}", f"{staging}/{path}")]
    except GitError:
        return []
    finally:
        folders.delete(staging)


def _identical(one: str, other: str) -> bool:
    try:
        return not os.path.islink(one) and not os.path.islink(other) and filecmp.cmp(one, other, shallow=False)
    except OSError:
        return False


def _sort_the_rest(entry: Entry, tracked_folders: set[str], expire: bool) -> Holdings:
    mounts = system.mount_points()
    size = expiring = 0
    unique: list[str] = []
    repos: list[str] = []
    output: set[str] = set()
    disposable: list[str] = []
    for folder, names in folders.walk(entry.tree):
        relative = folder[len(entry.tree) + 1 :]
        checkout = relative in tracked_folders or relative in entry.submodules
        if folder in mounts:
            unique.append(f"{relative}/")
            names.clear()
        if not checkout and folders.is_repo(names):
            unique.append(f"{relative}/")
            repos.append(f"{relative}/")
        in_repo = f"{relative}/".startswith(tuple(repos))
        if not checkout and not in_repo and folders.delete_cache(folder, names):
            names.clear()
            names.update(folders.listing(folder))
            disposable.append(folder)
        elif checkout and relative:
            disposable.append(folder)
        if not checkout and (os.path.basename(folder) in BUILD_FOLDERS or os.path.dirname(relative) in output):
            output.add(relative)
        for name, file in names.items():
            if file.is_dir(follow_symlinks=False):
                continue
            path = os.path.join(relative, name)
            if in_repo or (name == ".git" and checkout):
                pass
            elif not _expires(entry, path, file, relative in output):
                unique.append(path)
            elif expire:
                os.unlink(file)
                continue
            else:
                expiring += 1
            size += file.stat(follow_symlinks=False).st_blocks * 512
    for folder in reversed(disposable):
        with contextlib.suppress(OSError):  # not empty
            os.rmdir(folder)
    return Holdings(size + folders.size(entry.admin), tuple(sorted(unique)[:_NAMES_SHOWN]), len(unique), expiring)


def _expires(entry: Entry, path: str, file: os.DirEntry[str], in_output: bool) -> bool:
    if file.is_symlink() and file.name in folders.LINKABLE_DEPENDENCIES:
        return True
    if (in_output or _BUILD_FILE.match(file.name) or ".egg-info/" in path) and not file.name.startswith(".env"):
        return True
    return _identical(file.path, os.path.join(entry.repo.path, path))
