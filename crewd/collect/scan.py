"""Listing and deleting very many files. Programs do it, since they are faster and several can run at once."""

import collections
import functools
import os
import stat
from collections.abc import Iterable, Iterator, Sequence

from msgspec import Struct

from crewd.files import folders
from crewd.messages.errors import CrewdError
from crewd.processes import process

WALK_SECONDS = 1800
_ARGUMENTS = 200
_LAYOUT = r"%P\0%y\0%T@\0%C@\0%s\0%b\0%n\0%i\0"
_KINDS = {stat.S_IFDIR: "d", stat.S_IFREG: "f", stat.S_IFLNK: "l"}


class Row(Struct, frozen=True, gc=False):
    path: str
    """Relative to the folder that was scanned, whose own row has an empty one."""
    kind: str
    """As `find -type` names it."""
    modified: float
    changed: float
    size: int
    blocks: int
    links: int
    inode: int


@functools.cache
def gnu_find() -> str | None:
    try:
        find = process.program("find")
        return find if b"GNU" in process.run([find, "--version"]).stdout else None
    except CrewdError:
        return None


def scan(tops: Sequence[str]) -> Iterator[list[Row]]:
    """The rows of each folder in turn, parents first. What cannot be read is left out."""
    find = gnu_find()
    for at in range(0, len(tops), _ARGUMENTS):
        batch = tops[at : at + _ARGUMENTS]
        found = _with_find(find, batch) if find else []
        yield from found if len(found) == len(batch) else (list(by_walking(top)) for top in batch)


def _with_find(find: str, tops: Sequence[str]) -> list[list[Row]]:
    done = process.run([find, *tops, "-xdev", "-printf", _LAYOUT], env={"LC_ALL": "C"}, timeout=WALK_SECONDS)
    if done.returncode:  # it may have stopped part-way
        return []
    cells = os.fsdecode(done.stdout).split("\0")[:-1]
    times = (map(float, cells[column::8]) for column in (2, 3))
    numbers = (map(int, cells[column::8]) for column in (4, 5, 6, 7))
    rows: list[Row] = list(map(Row, cells[0::8], cells[1::8], *times, *numbers))
    starts = [at for at, row in enumerate(rows) if not row.path]
    return [rows[start:end] for start, end in zip(starts, [*starts[1:], len(rows)], strict=True)]


def by_walking(top: str) -> Iterator[Row]:
    own = os.lstat(top)
    yield _row("", own)
    for _, names in folders.walk(top, unreadable=[]):
        for name, entry in list(names.items()):
            try:
                about = entry.stat(follow_symlinks=False)
            except OSError:
                continue
            if about.st_dev != own.st_dev and entry.is_dir(follow_symlinks=False):
                del names[name]
            else:
                yield _row(entry.path[len(top) + 1 :], about)


def _row(path: str, about: os.stat_result) -> Row:
    kind = _KINDS.get(stat.S_IFMT(about.st_mode), "?")
    return Row(path, kind, about.st_mtime, about.st_ctime, about.st_size, about.st_blocks, about.st_nlink, about.st_ino)


def bytes_held(rows: Iterable[Row]) -> int:
    """What deleting `rows` frees. A file that also has a name elsewhere frees nothing."""
    blocks = 0
    seen: dict[int, int] = collections.defaultdict(int)
    for row in rows:
        if row.links == 1 or row.kind == "d":
            blocks += row.blocks
        else:
            seen[row.inode] += 1
            if seen[row.inode] == row.links:
                blocks += row.blocks
    return blocks * 512


def delete(top: str) -> None:
    """`folders.delete`, for a large folder that nothing will ever be moved out of: `rm` can outlive the daemon."""
    if os.path.isdir(top) and not folders.holds_a_mount(top):
        process.run([process.program("rm"), "-rf", "--", top], timeout=WALK_SECONDS)
    folders.delete(top)
