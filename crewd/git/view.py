"""A repo as git lists it at one moment: its base and its worktrees."""

import os

from msgspec import Struct

from crewd.git import base, locate, registry
from crewd.git.base import Base
from crewd.git.reader import reading
from crewd.messages.errors import CrewdError
from crewd.model import Repo, Worktree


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


def where_it_changes(view: View) -> list[str]:
    """The files and folders to watch for a new worktree, or a move of the base."""
    common = view.repo.common
    if os.path.isdir(f"{common}/reftable"):
        return [f"{common}/worktrees", f"{common}/reftable"]
    return [f"{common}/worktrees", *(f"{common}/{ref}" for ref in view.base.refs if not ref.startswith(base.COPIES))]


def half_written(view: View) -> list[str]:
    """The admin directories that git is in the middle of adding, or has left broken."""
    return sorted(set(registry.admins(view.repo)) - {worktree.admin for worktree in view.worktrees.values()})
