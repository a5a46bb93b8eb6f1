"""The checkout that a new worktree takes env files and submodules from."""

from typing import NamedTuple

from crewd.config.schema import RepoSettings
from crewd.git import base, registry
from crewd.git.reader import reading
from crewd.model import Repo


class Source(NamedTuple):
    tree: str
    git_dir: str


def find(repo: Repo, settings: RepoSettings) -> Source | None:
    """The main checkout. A bare repo has none, and its base branch's worktree takes that part."""
    with reading(repo) as reader:
        if repo.path != repo.common and reader.config.get("core.bare") != "true":
            return Source(repo.path, repo.common)
        branches = base.find(repo, reader, settings.base).branches
        worktrees = registry.worktrees(repo, reader)
    on_base = (worktree for worktree in worktrees if worktree.branch in branches and not worktree.fault)
    return next((Source(worktree.path, worktree.admin) for worktree in on_base), None)
