"""A repo as git lists it at one moment: its base and its worktrees."""

import contextlib
import os
import time

from msgspec import Struct

from crewd.git import base, locate, registry
from crewd.git.base import Base
from crewd.git.reader import reading
from crewd.messages.errors import CrewdError
from crewd.model import Repo, Worktree

_ABANDONED_AFTER = 60


class View(Struct, frozen=True):
    repo: Repo
    base: Base
    main_branch: str | None
    worktrees: dict[str, Worktree]
    """By path."""


def own_repo(path: str) -> Repo:
    """The repo that the settings call `path`, if crewd may work on it."""
    repo = locate.repo_at(path)
    if path not in (repo.path, repo.common):
        raise CrewdError(f"{path} is a linked worktree", f"name its repo, {repo.path}")
    if os.stat(repo.common).st_uid != os.getuid():
        raise CrewdError(f"{repo.common} belongs to another user")
    return Repo(path, repo.common)


def read_view(repo: Repo, base_setting: str) -> View:
    with reading(repo) as reader:
        worktrees = {worktree.path: worktree for worktree in registry.worktrees(repo, reader)}
        return View(repo, base.find(repo, reader, base_setting), registry.head_of(repo.common, reader)[0], worktrees)


def stamp_the_changed(view: View, before: View | None) -> None:
    """Write down the id of each worktree that is new, or that git has changed, since `before`."""
    for path, worktree in view.worktrees.items():
        if not worktree.fault and not (before and before.worktrees.get(path) == worktree):
            registry.stamp(worktree.admin, worktree.id)


def where_the_base_moves(view: View) -> list[str]:
    common = view.repo.common
    if os.path.isdir(f"{common}/reftable"):
        return [f"{common}/reftable"]
    return [f"{common}/{ref}" for ref in view.base.refs if not ref.startswith(base.COPIES)]


def half_written(view: View) -> tuple[frozenset[str], float | None]:
    """The ids of the worktrees that git is in the middle of adding, and the seconds after which to look again.

    No event marks the end of `git worktree add`, so that is soon at first, and then less and less often.
    """
    ids, waits = set(), []
    for admin in set(registry.admins(view.repo)) - {worktree.admin for worktree in view.worktrees.values()}:
        with contextlib.suppress(FileNotFoundError):
            if (age := abs(time.time() - os.stat(admin).st_mtime)) < _ABANDONED_AFTER:
                waits.append(max(0.002, age / 2))
        if known := registry.identity(admin):
            ids.add(known[0])
    return frozenset(ids), min(waits, default=None)


def is_current(view: View | None, path: str) -> bool:
    """Whether git still says the same of the worktree at `path`. That is much cheaper than reading a whole repo."""
    if view is None or (worktree := view.worktrees.get(path)) is None:
        return False
    with reading(view.repo) as reader:
        return registry.read(worktree.admin, reader) == worktree
