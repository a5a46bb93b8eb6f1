"""What the paths in a request stand for, or an error that says why they stand for nothing."""

import os
import time

from crewd.collect.trash import Entry
from crewd.config.roots import Roots
from crewd.daemon.registry import Registry
from crewd.daemon.repo.controller import Controller
from crewd.daemon.repo.state import Tree
from crewd.daemon.rpc import sweeps
from crewd.files.paths import real
from crewd.messages.errors import CrewdError
from crewd.messages.text import shell_word

_APPEARS_WITHIN = 5


class Targets:
    def __init__(self, registry: Registry) -> None:
        self._registry = registry

    def repo(self, path: str) -> tuple[Controller, Tree | None]:
        controller, tree = self._registry.lookup(path)
        # A mistyped path must not stand for the worktree around it.
        is_absent = not os.path.lexists(path) and not (tree and tree.worktree.path == real(path))
        if is_absent and any(entry.path == path for _, entry in self.entries()):
            raise CrewdError(f"{path} does not exist", f"`crewctl restore {shell_word(path)}` brings it back")
        if controller is None:
            raise CrewdError(
                f"{path} is not in a repo that crewd knows", f"`crewctl add {shell_word(path)}` adds its repo"
            )
        if controller.snapshot.view is None:
            raise CrewdError("; ".join(controller.snapshot.warnings.values()) or f"{controller.path} cannot be read")
        if is_absent:
            raise CrewdError(f"{path} does not exist")
        return controller, tree

    def worktree(self, path: str) -> tuple[Controller, Tree]:
        controller, tree = self.repo(path)
        if tree is None:
            raise CrewdError(f"{path} is not in a linked worktree", "name one; `crewctl status` lists them")
        return controller, tree

    def choose(self, paths: tuple[str, ...], *, worktrees_only: bool = False) -> dict[Controller, sweeps.Ids]:
        """The worktrees at these paths. A path in a main checkout stands for all of its repo's; none, for all."""
        chosen: dict[Controller, sweeps.Ids] = {} if paths else dict.fromkeys(self._registry.watched())
        for path in paths:
            controller, tree = self.worktree(path) if worktrees_only else self.repo(path)
            if tree is None and _is_a_worktrees_place(controller, path):
                raise CrewdError(f"{path} is not a worktree")
            ids = chosen.get(controller, frozenset())
            chosen[controller] = None if tree is None or ids is None else ids | {tree.worktree.id}
        return chosen

    def entries(self) -> list[tuple[Controller, Entry]]:
        """Oldest first. A repo that has moved is read first, so that its old place then gives up its entries."""
        controllers = sorted(self._registry.controllers.values(), key=lambda each: not each.snapshot.active)
        for controller in controllers:
            if controller.snapshot.view is None:
                controller.have_done("read")
        found = [(controller, entry) for controller in controllers for entry in controller.snapshot.entries.values()]
        return sorted(found, key=lambda pair: pair[1].removed_at)

    def soon(self, path: str, timeout: float) -> tuple[Controller, Tree | None]:
        """Like `repo`, for when `git worktree add` may only just have been started."""
        deadline = time.monotonic() + min(timeout, _APPEARS_WITHIN)
        controller, tree = self._registry.lookup(path, discover=True)
        is_expected = not tree and any(_is_a_worktrees_place(each, path) for each in self._registry.watched())
        while not tree and is_expected and time.monotonic() < deadline:
            time.sleep(0.02)
            controller, tree = self._registry.lookup(path)
        if controller and tree:
            return controller, tree
        return self.worktree(path) if is_expected else self.repo(path)


def _is_a_worktrees_place(controller: Controller, path: str) -> bool:
    """Whether `path` is where a worktree would be, and is not some folder of a main checkout."""
    roots = Roots(controller.snapshot.settings)
    if os.path.lexists(path):
        return not os.path.isdir(f"{path}/.git") and os.path.dirname(path) in roots.folders
    return roots.manages(path)
