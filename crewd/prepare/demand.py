"""The demand for a repo's spares: where its next worktree will appear, and which commit that will start from."""

import time

from msgspec import Struct

from crewd.config.roots import Roots
from crewd.config.schema import Defaults, RepoSettings
from crewd.files import paths
from crewd.git.base import Base
from crewd.git.command import git
from crewd.model import Repo, Worktree

_JUST_MADE = 60


class Demand(Struct, frozen=True):
    """What a refill needs to know about a repo."""

    repo: Repo
    settings: RepoSettings
    defaults: Defaults
    base: Base
    worktrees: tuple[Worktree, ...]
    """The managed ones."""
    last_new_worktree: float
    """When the repo last had a new worktree, by the wall clock. 0 if it never had."""


class Guess:
    """The next worktree is taken to be like the last one, which may have gone since."""

    def __init__(self) -> None:
        self._ref = ""
        self._root = ""

    def root(self, demand: Demand) -> str:
        """The repo's own folder stands for a place that is under no root, such as one that a glob matches."""
        roots, repo = Roots(demand.settings).folders, demand.repo.path
        if latest := max(demand.worktrees, key=lambda worktree: worktree.born, default=None):
            self._root = max((root for root in roots if paths.within(latest.path, root)), default=repo)
        last_written = paths.real(demand.settings.roots()[-1])
        return next(root for root in (self._root, last_written, repo) if root in (*roots, repo))

    def commit(self, demand: Demand) -> str:
        """The tip that the last worktree started from, else the newer of the local and the remote base."""
        # Nobody starts a worktree from crewd's own copy of the base.
        tips = {ref: commit for ref, commit in demand.base.tips.items() if not ref.startswith("refs/crewd/")}
        tips = tips or demand.base.tips
        remote, local = next(iter(tips.values())), next(reversed(tips.values()))
        latest = max(demand.worktrees, key=lambda worktree: worktree.born, default=None)
        if remote != local and latest and latest.head in (remote, local) and time.time() - latest.born < _JUST_MADE:
            self._ref = next(ref for ref, commit in tips.items() if commit == latest.head)
        if remote == local or self._ref in tips:
            return tips.get(self._ref, local)
        return remote if git(demand.repo.common, "rev-list", "-1", remote, f"^{local}") else local
