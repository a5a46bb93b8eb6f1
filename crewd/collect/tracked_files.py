"""Freeing the tracked files of a trash entry, and writing back the same bytes.

Filters, attributes and settings can all change before a restore. So a file is freed only if it is its blob, or its blob
with CRLF endings, or an LFS object; and none of them has a say in how it is written back.
"""

import collections
import contextlib
import filecmp
import hashlib
import os
import shutil
import stat
from collections.abc import Collection
from pathlib import Path

from crewd.collect import lfs
from crewd.collect.ledger import TrackedFiles
from crewd.collect.trash import Entry
from crewd.files import folders
from crewd.git import packs, status, unregistered
from crewd.git.command import fields, git, lines
from crewd.git.status import Tracked
from crewd.messages.errors import GitError

_FOLDER = "040000"
_LONGEST_TEXT = 16_000_000
_UNCONVERTED = "* -text -eol -crlf -ident -filter -working-tree-encoding\n"
_AS_CRLF = "* text eol=crlf -ident -filter -working-tree-encoding\n"


class Checkout:
    """The worktree in the trash, or one of its submodules."""

    def __init__(self, entry: Entry, prefix: str, git_dir: str) -> None:
        self.prefix, self.git_dir = f"{prefix}/".lstrip("/"), git_dir
        self.tree = os.path.join(entry.tree, prefix).rstrip("/")
        self.sources = [f"{git_dir}/objects"] if prefix else [f"{entry.repo.common}/objects", *entry.object_folders()]
        self.env = packs.also_reading(self.sources)
        rows = status.tracked(git_dir, self.tree, env=self.env)
        self.files = {self.prefix + file.path: file for file in rows}
        """By their paths in the worktree."""


def checkouts(entry: Entry) -> list[Checkout]:
    places = [(prefix, git_dir) for prefix, git_dir in entry.checkouts() if os.path.isdir(git_dir)]
    return [Checkout(entry, prefix, git_dir) for prefix, git_dir in places if os.path.isdir(f"{entry.tree}/{prefix}")]


def _candidates(checkout: Checkout) -> dict[str, Tracked]:
    return {path: file for path, file in checkout.files.items() if file.mode != status.GITLINK}


def plan(entry: Entry, found: list[Checkout]) -> TrackedFiles:
    on_disk = _on_disk(entry, found)
    seen = collections.Counter(
        (file.mode, stat.S_IMODE(on_disk[path].st_mode))
        for checkout in found
        for path, file in checkout.files.items()
        if path in on_disk and stat.S_ISREG(on_disk[path].st_mode)
    )
    planned = TrackedFiles(dict(pair for pair, _ in reversed(seen.most_common())))
    planned.modes[_FOLDER] = stat.S_IMODE(os.stat(entry.tree).st_mode)
    dirty, lfs_objects = set(entry.dirty), lfs.objects_of(entry.repo)
    for checkout in found:
        files, converted = _candidates(checkout), []
        in_git = packs.present(checkout.git_dir, {file.oid for file in files.values()}, checkout.sources)
        for path, file in files.items():
            about, place = on_disk.get(path), f"{entry.tree}/{path}"
            if about is None or path in dirty or file.conflicted:
                planned.left.append(path)
                continue
            form = _form(place, about, file) if file.oid in in_git else None
            usual = stat.S_ISLNK(about.st_mode) or stat.S_IMODE(about.st_mode) == planned.modes.get(file.mode)
            if form is None:
                planned.left.append(path)
                converted.append(file.path)
            elif file.skipped or not usual:
                planned.left.append(path)
            elif form == "crlf":
                planned.crlf.append(path)
            elif form != "blob" and lfs.keep_copy_of(entry, lfs_objects, form, place):
                planned.lfs[path] = form
            elif form != "blob":
                planned.left.append(path)
        planned.unique += [checkout.prefix + path for path in _not_what_git_writes(entry, checkout, converted)]
    return planned


def _on_disk(entry: Entry, found: list[Checkout]) -> dict[str, os.stat_result]:
    tracked = [path for checkout in found for path in checkout.files]
    real = {folder for folder in folders.ancestors(tracked) if folders.is_real(entry.tree, folder)}
    on_disk = {}
    for path in tracked:
        if path.rpartition("/")[0] in real:
            with contextlib.suppress(OSError):
                on_disk[path] = os.lstat(f"{entry.tree}/{path}")
    return on_disk


def _form(place: str, about: os.stat_result, file: Tracked) -> str | None:
    """How the file's bytes follow from its blob: "blob", "crlf" or an LFS object's id. None if they do not."""

    def is_the_blob(content: bytes) -> bool:
        return hashlib.new(algorithm, b"blob %d\0%s" % (len(content), content)).hexdigest() == file.oid

    algorithm = "sha1" if len(file.oid) == 40 else "sha256"
    if stat.S_ISLNK(about.st_mode):
        return "blob" if file.mode == status.SYMLINK and is_the_blob(os.fsencode(os.readlink(place))) else None
    if not stat.S_ISREG(about.st_mode) or file.mode == status.SYMLINK:
        return None
    with contextlib.suppress(PermissionError), open(place, "rb", buffering=0) as opened:
        if about.st_size > _LONGEST_TEXT:
            header = hashlib.new(algorithm, b"blob %d\0" % about.st_size)
            if hashlib.file_digest(opened, lambda: header).hexdigest() == file.oid:
                return "blob"
        elif is_the_blob(content := opened.readall()):
            return "blob"
        elif (lf := content.replace(b"\r", b"")).replace(b"\n", b"\r\n") == content and is_the_blob(lf):
            return "crlf"
        oid, pointer = lfs.pointer_of(place)
        if is_the_blob(pointer):
            return oid
    return None


def _not_what_git_writes(entry: Entry, checkout: Checkout, paths: list[str]) -> list[str]:
    """A lossy filter hides content from git. Mixed line endings alone are no content."""
    if not paths:
        return []
    staging = f"{entry.doomed}/compare"
    folders.delete(staging)
    with contextlib.suppress(GitError):
        _check_out(checkout.git_dir, checkout.tree, paths, staging, checkout.env | {"GIT_LFS_SKIP_SMUDGE": "1"})
    different = [path for path in paths if not _same_text(f"{checkout.tree}/{path}", f"{staging}/{path}")]
    folders.delete(staging)
    return different


def _same_text(one: str, other: str) -> bool:
    if any(os.path.islink(path) or not os.path.isfile(path) for path in (one, other)):
        return False
    with contextlib.suppress(OSError):
        if max(map(os.path.getsize, (one, other))) > _LONGEST_TEXT:
            return filecmp.cmp(one, other, shallow=False)
        return Path(one).read_bytes().replace(b"\r\n", b"\n") == Path(other).read_bytes().replace(b"\r\n", b"\n")
    return False


def free(entry: Entry, found: list[Checkout], planned: TrackedFiles) -> int:
    """Returns the bytes freed."""
    left, blocks = set(planned.left), 0
    paths = [path for checkout in found for path in _candidates(checkout) if path not in left]
    for path in paths:
        with contextlib.suppress(FileNotFoundError, PermissionError):
            about = os.lstat(f"{entry.tree}/{path}")
            os.unlink(f"{entry.tree}/{path}")
            blocks += about.st_blocks if about.st_nlink == 1 else 0
    for folder in sorted(folders.ancestors(paths) - {"", *entry.submodules}, reverse=True):
        with contextlib.suppress(OSError):  # it holds something else
            about = os.lstat(f"{entry.tree}/{folder}")
            if stat.S_IMODE(about.st_mode) == planned.modes[_FOLDER]:
                os.rmdir(f"{entry.tree}/{folder}")
                blocks += about.st_blocks
    return blocks * 512


def write_back(entry: Entry, checkout: Checkout, planned: TrackedFiles) -> None:
    """Write what `free` deleted. Through a staging folder, so that a crash leaves no half-written file in the tree."""
    left, crlf, staging = set(planned.left), set(planned.crlf), f"{entry.doomed}/restoring"
    wanted = {path: file for path, file in _candidates(checkout).items() if path not in left and _lacks(entry, path)}
    folders.delete(staging)
    groups: dict[str, dict[str, Tracked]] = collections.defaultdict(dict)
    for path, file in wanted.items():
        if path not in planned.lfs:
            groups[_AS_CRLF if path in crlf else _UNCONVERTED][path] = file
        elif os.path.exists(source := lfs.kept(entry, planned.lfs[path])):
            os.makedirs(os.path.dirname(f"{staging}/{path}"), exist_ok=True)
            shutil.copyfile(source, f"{staging}/{path}")
    for attributes, files in groups.items():
        in_git = packs.present(checkout.git_dir, {file.oid for file in files.values()}, checkout.sources)
        files = {path: file for path, file in files.items() if file.oid in in_git}
        with unregistered.scratch(checkout.sources, entry.head) as git_dir:
            Path(git_dir, "info/attributes").write_text(attributes)
            rows = (f"{file.mode} {file.oid}\t{path}" for path, file in files.items())
            git(git_dir, "update-index", "-z", "--index-info", tree=entry.tree, stdin=lines(rows, "\0"))
            _check_out(git_dir, entry.tree, files, staging, {"GIT_CONFIG_GLOBAL": os.devnull})
    for path, file in wanted.items():
        if file.mode != status.SYMLINK and os.path.exists(f"{staging}/{path}"):
            os.chmod(f"{staging}/{path}", planned.modes[file.mode])
    _move_in(staging, entry.tree, wanted, planned.modes[_FOLDER])


def check_out_missing(entry: Entry, checkout: Checkout, leave: Collection[str]) -> list[str]:
    """For files whose bytes the entry has no record of: as git writes them today. Returns their paths."""
    staging = f"{entry.doomed}/restoring"
    paths = [file.path for path, file in _missing(entry, checkout, leave).items()]
    query = ("check-attr", "--cached", "-z", "--stdin", "filter")
    answers = fields(git(checkout.git_dir, *query, tree=checkout.tree, stdin=lines(paths, "\0"))) if paths else []
    filtered = {path for path, value in zip(answers[::3], answers[2::3], strict=True) if value != "unspecified"}
    for group in set(paths) - filtered, filtered:  # a filter may be one of the other files
        if group:
            folders.delete(staging)
            _check_out(checkout.git_dir, checkout.tree, group, staging, checkout.env)
            _move_in(staging, checkout.tree, group, stat.S_IMODE(os.stat(entry.tree).st_mode))
    return [checkout.prefix + path for path in paths]


def _missing(entry: Entry, checkout: Checkout, leave: Collection[str]) -> dict[str, Tracked]:
    files = _candidates(checkout).items()
    return {path: file for path, file in files if not file.skipped and path not in leave and _lacks(entry, path)}


def _lacks(entry: Entry, path: str) -> bool:
    return not os.path.lexists(f"{entry.tree}/{path}")


def _check_out(git_dir: str, tree: str, paths: Collection[str], staging: str, env: dict[str, str]) -> None:
    command = ("checkout-index", f"--prefix={staging}/", "-z", "--stdin")
    git(git_dir, *command, tree=tree, stdin=lines(paths, "\0"), env=env, timeout=3600)


def _move_in(staging: str, tree: str, paths: Collection[str], folder_mode: int) -> None:
    for folder in sorted(folders.ancestors(paths)):
        if not os.path.lexists(f"{tree}/{folder}"):
            os.mkdir(f"{tree}/{folder}")
            os.chmod(f"{tree}/{folder}", folder_mode)
    for path in paths:
        with contextlib.suppress(FileNotFoundError):
            os.rename(f"{staging}/{path}", f"{tree}/{path}")
    folders.delete(staging)
