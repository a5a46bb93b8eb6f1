"""A repo's linked worktrees, read from its admin directories."""

import contextlib
import functools
import os
import re
from collections.abc import Callable

from crewd.files import folders, paths
from crewd.git.command import git
from crewd.git.locate import line, pointer
from crewd.git.reader import Reader
from crewd.model import Fault, Repo, Worktree

_REFTABLE_HEAD = "ref: refs/heads/.invalid"
_ID_FILE = "crewd-id"
_ID = re.compile("[0-9a-f]{12}")


def identity(admin: str) -> tuple[str, float] | None:
    """A worktree's id and birth time. Until it is stamped, the id comes from the time at which git made it."""
    try:
        status = os.stat(f"{admin}/commondir")
    except (FileNotFoundError, NotADirectoryError):
        return None
    if not status.st_size:
        return None
    stamped = line(f"{admin}/{_ID_FILE}") or ""
    if _ID.fullmatch(stamped):
        return stamped, status.st_mtime
    return paths.digest(f"{os.path.basename(admin)} {status.st_mtime_ns}"), status.st_mtime


def stamp(admin: str, id: str) -> None:
    """Write the id down, since a backup brings back contents but not exact times."""
    # While git is making or deleting the admin directory, a new file in it could make git fail.
    if line(f"{admin}/{_ID_FILE}") != id and is_checked_out(admin) and (identity(admin) or ("", 0))[0] == id:
        with contextlib.suppress(OSError), open(f"{admin}/{_ID_FILE}", "w") as file:
            file.write(f"{id}\n")


def admins(repo: Repo) -> list[str]:
    return folders.children(f"{repo.common}/worktrees")


def is_checked_out(admin: str) -> bool:
    return os.path.exists(f"{admin}/index") and not os.path.exists(f"{admin}/index.lock")


def worktrees(repo: Repo, reader: Reader) -> list[Worktree]:
    real = functools.cache(paths.real)  # most share a parent
    return [worktree for admin in admins(repo) if (worktree := read(admin, reader, real))]


def read(admin: str, reader: Reader, real: Callable[[str], str] = paths.real) -> Worktree | None:
    """None while git is still writing the entry, or once it has gone."""
    known, link = identity(admin), pointer(f"{admin}/gitdir")
    if known is None or link is None:
        return None
    checked_out = is_checked_out(admin)  # before HEAD, which holds a placeholder until the checkout begins
    parent, name = os.path.split(os.path.dirname(link))
    path = os.path.join(real(parent), name)
    branch, head = head_of(admin, reader)
    lock = line(f"{admin}/locked")
    return Worktree(known[0], path, admin, known[1], branch, head, lock, checked_out, _fault(path, admin))


def head_of(git_dir: str, reader: Reader) -> tuple[str | None, str | None]:
    """The branch and commit that a checkout is on."""
    content = line(f"{git_dir}/HEAD") or ""
    if content == _REFTABLE_HEAD:
        target = git(git_dir, "symbolic-ref", "-q", "HEAD", ok=(0, 1, 128)).removesuffix("\n")
        content = f"ref: {target}" if target else git(git_dir, "rev-parse", "-q", "--verify", "HEAD", ok=(0, 1, 128))
    if content.startswith("ref: "):
        ref = content.removeprefix("ref: ")
        return ref.removeprefix("refs/heads/"), reader.resolve(ref)
    oid = content.strip()
    return None, oid if len(oid) in (40, 64) and oid.strip("0") and not oid.strip("0123456789abcdef") else None


def _fault(path: str, admin: str) -> Fault | None:
    if os.path.islink(path):
        return "symlink"
    target = pointer(f"{path}/.git", "gitdir: ")
    if target == admin or (target and paths.real(target) == admin):
        return None
    return "unlinked" if os.path.lexists(path) else "missing"
