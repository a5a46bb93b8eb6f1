"""What kind of folder is this, and deleting one without straying out of it."""

import contextlib
import os
import stat
from collections.abc import Collection, Iterable, Iterator

from crewd import system
from crewd.files import paths

SIDE_FOLDER = ".crewd-storage"
_CACHE_NAMES = ("/node_modules", "/__pycache__")
_CACHE_TAG = b"Signature: 8a477f597d28d172789f06886806bc55"
_VIRTUALENV_PARTS = {"bin", "etc", "include", "lib", "lib64", "man", "share", ".gitignore", ".lock", "CACHEDIR.TAG"}
LINKABLE_DEPENDENCIES = {"node_modules", ".venv", "venv"}

Listing = dict[str, os.DirEntry[str]]


def listing(folder: str) -> Listing:
    with os.scandir(folder) as entries:
        return {entry.name: entry for entry in entries}


def children(folder: str) -> list[str]:
    """Paths directly in `folder`; none when it is absent."""
    try:
        return [os.path.join(folder, name) for name in sorted(os.listdir(folder))]
    except (FileNotFoundError, NotADirectoryError):
        return []


def is_repo(names: Collection[str]) -> bool:
    return ".git" in names or ("HEAD" in names and "objects" in names and "refs" in names)


def cache_parts(folder: str, names: Listing) -> Collection[str]:
    """The names in `folder` that are provably a cache: all of them, none, or a virtualenv's own."""
    if folder.endswith(_CACHE_NAMES):
        return names.keys()
    if "pyvenv.cfg" in names and "bin" in names:
        # People do keep their own files beside a virtualenv's.
        return names.keys() & (_VIRTUALENV_PARTS | {"pyvenv.cfg"})
    if "CACHEDIR.TAG" in names and names["CACHEDIR.TAG"].is_file(follow_symlinks=False):
        with open(names["CACHEDIR.TAG"], "rb") as tag:
            if tag.read(len(_CACHE_TAG)) == _CACHE_TAG:
                return names.keys()
    return ()


def walk(top: str, unreadable: list[str] | None = None) -> Iterator[tuple[str, Listing]]:
    """Each folder from `top` down, parents first, never through a link. Drop a name to skip it.

    A folder that may not be read is an error, unless there is a list of the `unreadable` to add it to.
    """
    pending = [top]
    while pending:
        folder = pending.pop()
        try:
            names = listing(folder)
        except (FileNotFoundError, NotADirectoryError):
            continue
        except PermissionError:
            if unreadable is None:
                raise
            unreadable.append(folder)
            continue
        yield folder, names
        pending += [entry.path for entry in names.values() if entry.is_dir(follow_symlinks=False)]


def submodule_repos(git_dir: str) -> Iterator[str]:
    """Every submodule repository under `git_dir`, checked out or not."""
    for folder, names in walk(f"{git_dir}/modules"):
        if is_repo(names):
            yield folder
            for name in names.keys() - {"modules"}:
                del names[name]


def ancestors(files: Iterable[str]) -> set[str]:
    """Every folder that these relative paths are in, the top one ("") included."""
    found = {""}
    for file in files:
        while (file := file.rpartition("/")[0]) not in found:
            found.add(file)
    return found


def is_under(path: str, places: Collection[str]) -> bool:
    """Whether the relative `path` is one of `places`, or inside one."""
    while path and path not in places:
        path = path.rpartition("/")[0]
    return path in places


def is_real(top: str, folder: str) -> bool:
    """Whether no link lies on the way from `top` to `folder`, which is relative to it and need not exist."""
    return not any(os.path.islink(f"{top}/{step}") for step in ancestors([f"{folder}/"]) if step)


def size(top: str) -> int:
    return sum(entry.stat(follow_symlinks=False).st_blocks * 512 for _, names in walk(top) for entry in names.values())


def delete_cache(folder: str, names: Listing) -> bool:
    """Delete the part of `folder` that is a cache, if it has one, sparing any repository in it."""
    parts = cache_parts(folder, names)
    mounts = system.mount_points() if parts else set()
    # What proves it a cache goes last, so that an interrupted deletion can be finished.
    for name in sorted(parts, key=lambda name: name in ("CACHEDIR.TAG", "bin", "pyvenv.cfg")):
        _delete(names[name].path, mounts, spare_repos=True)
    return bool(parts)


def delete(top: str) -> None:
    """Delete a file or tree. Links are not followed, and mounts stay."""
    if os.path.lexists(top):
        parent, name = os.path.split(top)
        _delete(os.path.join(os.path.realpath(parent), name), system.mount_points(), spare_repos=False)


def _delete(top: str, mounts: set[str], *, spare_repos: bool) -> None:
    if not stat.S_ISDIR(os.lstat(top).st_mode):
        os.unlink(top)
        return
    pending, emptied = [top], []
    while pending:
        folder = pending.pop()
        if folder in mounts:
            continue
        if not os.access(folder, os.R_OK | os.W_OK | os.X_OK):
            os.chmod(folder, 0o700)  # Go and Bazel make their folders read-only
        names = listing(folder)
        if spare_repos and is_repo(names):
            continue
        emptied.append(folder)
        for entry in names.values():
            if entry.is_dir(follow_symlinks=False):
                pending.append(entry.path)
            elif entry.path not in mounts:
                os.unlink(entry)
    for folder in reversed(emptied):
        with contextlib.suppress(OSError):  # it still holds what was spared
            os.rmdir(folder)


def storage_for(folder: str, purpose: str) -> str:
    """A private place that things in `folder` can be renamed to and from."""
    in_state = os.path.realpath(paths.make_private(paths.state(purpose)))
    mounts = system.mount_points()

    def volume(path: str) -> tuple[int, str]:
        # Renames cross neither devices nor two mounts of one device.
        return os.stat(path).st_dev, max((m for m in mounts if paths.within(path, m)), key=len, default="")

    if volume(in_state) == volume(folder):
        return in_state
    beside = paths.make_private(os.path.join(folder, SIDE_FOLDER, purpose))
    with open(os.path.join(folder, SIDE_FOLDER, ".gitignore"), "w") as ignore:
        ignore.write("*\n")
    return beside
