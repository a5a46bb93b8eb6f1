"""Making a spare's files true for the worktree that gets them, or proving that this cannot be done."""

import os
import re
import secrets
import stat
import time
from collections import Counter

from msgspec import Struct

from crewd.files import folders, paths
from crewd.messages.errors import CrewdError

_PLAIN_PATH = re.compile(r"[A-Za-z0-9_./+@-]+")
_LONGEST_SHEBANG = 255
_CHUNK, _LONGEST_MARK = 1 << 22, 80
DEPTH = "d/" * 16
"""A spare is built this deep, so that a relative path out of it starts with more `../` than any other path does."""
_WAY_OUT = "../" * (DEPTH.count("/") + 4)
_LARGEST_REWRITE = 50_000_000


class Unusable(CrewdError):
    """A spare would not give what the hook would have made."""


class Marks(Struct, frozen=True):
    """Stand-ins for what differs between worktrees. Each is unique, so a search finds every use of it."""

    token: str
    port: int
    commit: str
    made_at: float

    @classmethod
    def make(cls, commit: str) -> "Marks":
        # The port is far too long to be real, so that no other number is mistaken for it.
        return cls(secrets.token_hex(6), (10**13 + secrets.randbelow(10**13)) * 10, commit, time.time())

    @property
    def name(self) -> str:
        return f"w{self.token}"

    @property
    def folder(self) -> str:
        return f"f{self.token}"

    @property
    def branch(self) -> str:
        return f"b{self.token}"

    @property
    def id(self) -> str:
        return f"i{self.token}"


class Baked(Struct):
    """Where a spare's output mentions the place that it was built in."""

    origin: str
    texts: list[str] = []
    links: list[str] = []
    shebang_room: int = _LONGEST_SHEBANG
    """By how much the path may grow before a script's first line is too long."""
    commit: str = ""
    """Set when the output names the commit, and so fits no other."""
    own_inodes: set[int] = set()
    """Files with several names, all of them in the output. Any other such file is shared with a package store."""
    own_bytes: int = 0
    """What a copy takes on the disk."""


def scan(top: str, origin: str, marks: Marks) -> Baked:
    """`top` holds what was built in `origin`."""
    baked = Baked(origin)
    names_seen: Counter[int] = Counter()
    for _, names in folders.walk(top):
        for entry in names.values():
            status = entry.stat(follow_symlinks=False)
            if stat.S_ISREG(status.st_mode) and status.st_nlink > 1:
                names_seen[status.st_ino] += 1
                if names_seen[status.st_ino] == status.st_nlink:
                    baked.own_inodes.add(status.st_ino)
            if status.st_nlink == 1 or status.st_ino in baked.own_inodes or stat.S_ISDIR(status.st_mode):
                baked.own_bytes += status.st_blocks * 512
            _scan_one(baked, entry.path, entry.path[len(top) + 1 :], status, marks)
    return baked


def _scan_one(baked: Baked, path: str, relative: str, status: os.stat_result, marks: Marks) -> None:
    token, port, commit = marks.token, str(marks.port // 10), marks.commit[:7]
    if token in relative.lower() or port in relative:
        raise Unusable(f"the name of {relative} depends on the worktree")
    found: set[str] = set()
    if stat.S_ISLNK(status.st_mode):
        found = {mark for mark in (port, commit) if mark in os.readlink(path)}
        _note_link(baked, path, relative, marks)
    elif stat.S_ISREG(status.st_mode):
        # What a package store had before the build cannot mention it.
        if status.st_nlink == 1 or status.st_mtime > marks.made_at - 1:
            found = _search(path, [token, token.upper(), port, commit, _WAY_OUT])
    elif not stat.S_ISDIR(status.st_mode):
        raise Unusable(f"{relative} is a socket or a pipe")
    if port in found:
        raise Unusable(f"{relative} holds the worktree's port")
    if _WAY_OUT in found:
        raise Unusable(f"{relative} holds a relative path that leads out of the worktree")
    if commit in found or commit in relative:
        baked.commit = marks.commit
    if found & {token, token.upper()}:
        _note_file(baked, path, relative, marks)


def _search(path: str, marks: list[str]) -> set[str]:
    found: set[str] = set()
    with open(path, "rb", buffering=0) as file:
        size, window = min(_CHUNK, os.fstat(file.fileno()).st_size), b""
        while chunk := file.read(size):
            window = window[-_LONGEST_MARK:] + chunk
            found.update(mark for mark in marks if mark.encode() in window)
    return found


def _note_link(baked: Baked, path: str, relative: str, marks: Marks) -> None:
    target = os.readlink(path)
    if not os.path.isabs(target) and not paths.within(
        os.path.normpath(f"{baked.origin}/{relative}/../{target}"), baked.origin
    ):
        raise Unusable(f"the link {relative} leads out of the worktree")
    if marks.token in target:
        _check_rewritable(os.fsencode(target), relative, baked.origin, marks)
        baked.links.append(relative)


def _note_file(baked: Baked, path: str, relative: str, marks: Marks) -> None:
    if path.endswith(".pyc") and os.path.basename(os.path.dirname(path)) == "__pycache__":
        os.unlink(path)  # Python makes it again
        return
    with open(path, "rb") as file:
        content = file.read(_LARGEST_REWRITE)
    if b"\0" in content or len(content) == _LARGEST_REWRITE:
        raise Unusable(f"the binary file {relative} holds the worktree's path")
    _check_rewritable(content, relative, baked.origin, marks)
    baked.texts.append(relative)
    first_line = content.partition(b"\n")[0]
    if first_line.startswith(b"#!") and marks.token.encode() in first_line:
        baked.shebang_room = min(baked.shebang_room, _LONGEST_SHEBANG - len(first_line))


def _check_rewritable(content: bytes, relative: str, tree: str, marks: Marks) -> None:
    """The whole path and the bare folder name can be replaced. Any other use cannot."""
    rest = content.replace(os.fsencode(tree), b"")
    rest = re.sub(rb"(?<![/\\])(?<!%2[Ff])" + marks.name.encode(), b"", rest)
    for mark, what in (
        (marks.branch, "branch"),
        (marks.id, "id"),
        (marks.token, "path, in a form that cannot be rewritten"),
    ):
        if mark.encode() in rest.lower():
            raise Unusable(f"{relative} holds the worktree's {what}")


def check(baked: Baked, target: str, commit: str | None) -> None:
    if baked.commit not in ("", commit):
        raise Unusable("the hook's output names the commit that it was made from")
    if baked.texts and not (_PLAIN_PATH.fullmatch(target) and _PLAIN_PATH.fullmatch(baked.origin)):
        raise Unusable("the hook's output holds its path, and this path has characters that would need quoting")
    if len(target) - len(baked.origin) > baked.shebang_room:
        raise Unusable("this path is too long for the first line of the hook's scripts")


def rewrite(tree: str, baked: Baked, target: str) -> None:
    pairs = [(baked.origin, target), (os.path.basename(baked.origin), os.path.basename(target))]

    def moved(content: bytes) -> bytes:
        for old, new in pairs:
            content = content.replace(os.fsencode(old), os.fsencode(new))
        return content

    for relative in baked.texts:
        path = f"{tree}/{relative}"
        with open(path, "rb") as file:
            mode, content = os.fstat(file.fileno()).st_mode, moved(file.read())
        os.unlink(path)  # a package store or another spare may share the file
        with open(path, "xb") as rewritten:
            rewritten.write(content)
            os.fchmod(rewritten.fileno(), stat.S_IMODE(mode))
    for relative in baked.links:
        path = f"{tree}/{relative}"
        destination = moved(os.fsencode(os.readlink(path)))
        os.unlink(path)
        os.symlink(destination, path)
