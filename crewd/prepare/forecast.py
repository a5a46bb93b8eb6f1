"""Guessing where a repo's next worktree will appear, and which commit it will start from."""

import os
import time

from msgspec import Struct

from crewd.config.schema import Defaults, RepoSettings
from crewd.files import paths
from crewd.git.base import Base
from crewd.git.command import git
from crewd.model import Repo, Worktree

_JUST_MADE = 60


class Order(Struct, frozen=True):
    """What a refill needs to know about a repo."""

    repo: Repo
    settings: RepoSettings
    defaults: Defaults
    base: Base
    worktrees: tuple[Worktree, ...]
    """The managed ones."""
    last_new_worktree: float
    """When the repo last had a new worktree, by the wall clock. 0 if it never had."""


class Forecast:
    """The next worktree is taken to be like the last one, which may have gone since."""

    def __init__(self) -> None:
        self._ref = ""
        self._root = ""

    def root(self, order: Order) -> str:
        roots = [os.path.realpath(root) for root in order.settings.roots()]
        used = [(tree.born, root) for tree in order.worktrees for root in roots if paths.within(tree.path, root)]
        if used:
            self._root = max(used)[1]
        return self._root if self._root in roots else roots[-1]

    def commit(self, order: Order) -> str:
        """The tip that the last worktree started from, else the newer of the local and the remote base."""
        # Nobody starts a worktree from crewd's own copy of the base.
        tips = {ref: commit for ref, commit in order.base.tips.items() if not ref.startswith("refs/crewd/")}
        tips = tips or order.base.tips
        remote, local = next(iter(tips.values())), next(reversed(tips.values()))
        latest = max(order.worktrees, key=lambda worktree: worktree.born, default=None)
        if remote != local and latest and latest.head in (remote, local) and time.time() - latest.born < _JUST_MADE:
            self._ref = next(ref for ref, commit in tips.items() if commit == latest.head)
        if remote == local or self._ref in tips:
            return tips.get(self._ref, local)
        return remote if git(order.repo.common, "rev-list", "-1", remote, f"^{local}") else local
