"""Making a spare's files true for the worktree that gets them, or proving that this cannot be done."""

import os
import re
import secrets
import shutil
import stat
from collections.abc import Iterator

from msgspec import Struct

from crewd import folders, paths
from crewd.errors import CrewdError

_PLAIN_PATH = re.compile(r"[A-Za-z0-9_./+@-]+")
_LONGEST_SHEBANG = 255
_CHUNK = 1 << 22
_LARGEST_REWRITE = 50_000_000


class Unusable(CrewdError):
    """A spare would not give what the hook would have made."""


class Marks(Struct, frozen=True):
    """Stand-ins for what differs between worktrees. Each is unique, so a search finds every use of it."""

    token: str
    port: int
    commit: str

    @classmethod
    def make(cls, commit: str) -> "Marks":
        return cls(secrets.token_hex(6), (10**8 + secrets.randbelow(10**8)) * 10, commit)

    @property
    def name(self) -> str:
        return f"w{self.token}"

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


def _files(tree: str, outputs: list[str]) -> Iterator[str]:
    for output in outputs:
        yield f"{tree}/{output}"
        if not os.path.islink(f"{tree}/{output}"):
            yield from (entry.path for _, names in folders.walk(f"{tree}/{output}") for entry in names.values())


def scan(tree: str, outputs: list[str], marks: Marks) -> Baked:
    baked = Baked(tree)
    needles = [marks.token.encode(), str(marks.port // 10).encode(), marks.commit[:7].encode()]
    for path in _files(tree, outputs):
        relative, status = path[len(tree) + 1 :], os.lstat(path)
        if marks.token in relative:
            raise Unusable(f"the name of {relative} depends on the worktree")
        if stat.S_ISLNK(status.st_mode):
            target = os.readlink(path)
            if not os.path.isabs(target) and not paths.within(
                os.path.normpath(f"{os.path.dirname(path)}/{target}"), tree
            ):
                raise Unusable(f"the link {relative} leads out of the worktree")
            if marks.token in target:
                _check_rewritable(os.fsencode(target), relative, tree, marks)
                baked.links.append(relative)
        elif stat.S_ISREG(status.st_mode):
            if status.st_nlink > 1:  # shared with a package cache, and through it with other worktrees
                os.replace(shutil.copy2(path, f"{tree}/../unshared"), path)
            has_token, has_port, has_commit = _search(path, needles)
            if has_port:
                raise Unusable(f"{relative} holds the worktree's port")
            baked.commit = marks.commit if has_commit else baked.commit
            if has_token:
                _note(baked, path, relative, marks)
    return baked


def _search(path: str, needles: list[bytes]) -> list[bool]:
    found = [False] * len(needles)
    with open(path, "rb", buffering=0) as file:
        window = file.read(min(_CHUNK, os.fstat(file.fileno()).st_size + 1))
        while window:
            found = [seen or needle in window for seen, needle in zip(found, needles, strict=True)]
            window = window[-16:] + chunk if len(window) >= _CHUNK and (chunk := file.read(_CHUNK)) else b""
    return found


def _note(baked: Baked, path: str, relative: str, marks: Marks) -> None:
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
        if mark.encode() in rest:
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
        mode = os.stat(path).st_mode
        os.chmod(path, mode | stat.S_IWUSR)
        with open(path, "r+b") as file:
            content = moved(file.read())
            file.seek(0)
            file.write(content)
            file.truncate()
        os.chmod(path, mode)
    for relative in baked.links:
        path = f"{tree}/{relative}"
        destination = moved(os.fsencode(os.readlink(path)))
        os.unlink(path)
        os.symlink(destination, path)
