"""What kind of folder is this, and deleting one without straying out of it."""

import contextlib
import errno
import os
import shutil
import stat
from collections.abc import Collection, Iterable, Iterator

from crewd import system
from crewd.files import paths

SIDE_FOLDER = ".crewd-storage"
_PACKAGE_FOLDERS = ("/node_modules", "/.bundle/ruby", "/vendor/bundle")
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


def holds_packages(folder: str, names: Collection[str]) -> bool:
    """Whether npm or one like it, Bundler or Composer installs into it."""
    if folder.endswith("/vendor") and "autoload.php" in names:
        return os.path.exists(f"{folder}/composer/installed.json")
    return folder.endswith(_PACKAGE_FOLDERS)


def cache_parts(folder: str, names: Listing) -> Collection[str]:
    """The names in `folder` that are provably a cache: all of them, none, or a virtualenv's own."""
    if folder.endswith("/__pycache__") or holds_packages(folder, names):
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


def holds_a_mount(top: str) -> bool:
    real = os.path.realpath(top)
    return any(paths.within(mount, real) for mount in system.mount_points())


def delete(top: str) -> None:
    """Delete a file or tree. Links are not followed, and mounts stay. All that can go does, before any error."""
    if not os.path.lexists(top):
        return
    if not stat.S_ISDIR(os.lstat(top).st_mode):
        os.unlink(top)
        return
    mounts, failures = system.mount_points(), []
    parent, name = os.path.split(top)
    pending, emptied = [os.path.join(os.path.realpath(parent), name)], []

    @contextlib.contextmanager
    def going_on() -> Iterator[None]:
        try:
            yield
        except OSError as error:
            # A folder that is not empty still holds a mount, or what could not be deleted.
            if error.errno not in (errno.ENOENT, errno.ENOTEMPTY):
                failures.append(error)

    while pending:
        folder = pending.pop()
        if folder in mounts:
            continue
        emptied.append(folder)
        if not os.access(folder, os.R_OK | os.W_OK | os.X_OK):
            with contextlib.suppress(OSError):
                os.chmod(folder, 0o700)  # Go and Bazel make their folders read-only
        with going_on():
            for entry in listing(folder).values():
                if entry.is_dir(follow_symlinks=False):
                    pending.append(entry.path)
                elif entry.path not in mounts:
                    with going_on():
                        os.unlink(entry.path)
    for folder in reversed(emptied):
        with going_on():
            os.rmdir(folder)
    if failures and os.path.lexists(top):
        raise failures[0]


def link_or_copy(source: str, target: str) -> None:
    """For a file that is never written again. A `target` that exists is left as it is."""
    if os.path.lexists(target):
        return
    paths.make_private(os.path.dirname(target))
    try:
        os.link(source, target, follow_symlinks=False)
    except FileExistsError:
        return
    except OSError:
        shutil.copy2(source, f"{target}.part", follow_symlinks=False)
        os.rename(f"{target}.part", target)


def link_tree(source: str, target: str) -> None:
    """`link_or_copy` for all that is under `source`."""
    for folder, names in walk(source):
        place = paths.make_private(target + folder[len(source) :])
        for name, entry in names.items():
            if entry.is_file(follow_symlinks=False) or entry.is_symlink():
                link_or_copy(entry.path, f"{place}/{name}")


def storage_for(folder: str, purpose: str, safer: Iterable[str] = ()) -> str:
    """A private place that things in `folder` can be renamed to and from.

    It is in the state directory if that will do, or else in the first of `safer` that will, or else in `folder`.
    """
    in_state = os.path.realpath(paths.make_private(paths.state(purpose)))
    mounts = system.mount_points()

    def volume(path: str) -> tuple[int, str]:
        # Renames cross neither devices nor two mounts of one device.
        return os.stat(path).st_dev, max((m for m in mounts if paths.within(path, m)), key=len, default="")

    wanted = volume(folder)
    if volume(in_state) == wanted:
        return in_state
    home = next((place for place in safer if volume(place) == wanted and os.access(place, os.W_OK)), folder)
    beside = paths.make_private(os.path.join(home, SIDE_FOLDER, purpose))
    with open(os.path.join(home, SIDE_FOLDER, ".gitignore"), "w") as ignore:
        ignore.write("*\n")
    return beside
