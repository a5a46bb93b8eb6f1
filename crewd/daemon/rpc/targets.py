"""What the paths in a request stand for, or an error that says why they stand for nothing."""

import contextlib
import os
import time

from crewd.collect.trash import Entry
from crewd.config.roots import Roots
from crewd.daemon.registry import Registry
from crewd.daemon.repo.controller import Controller
from crewd.daemon.repo.state import Tree
from crewd.files.paths import real
from crewd.git import locate, view
from crewd.messages.errors import CrewdError
from crewd.messages.text import shell_word

Ids = frozenset[str] | None
"""Some of a repo's worktrees, or all."""
_APPEARS_WITHIN = 5


class Targets:
    def __init__(self, registry: Registry) -> None:
        self._registry = registry

    def lookup(self, path: str, *, fresh: bool = True, discover: bool = False) -> tuple[Controller | None, Tree | None]:
        """The repo and linked worktree that hold `path`. `fresh` does not wait for the watcher to fire."""
        if discover and self._registry.in_force.config.settings.discover and not self.lookup(path, fresh=False)[0]:
            with contextlib.suppress(CrewdError):
                self._registry.discover(path)
        watched = {controller.path: controller for controller in self._registry.watched()}
        is_listed_link = os.path.islink(path) and any(each.snapshot.tree_at(path) for each in watched.values())
        folder = path if is_listed_link else real(path)
        while True:
            if fresh and locate.git_dir_of(folder):
                repo = locate.repo_at(folder)
                owner = watched.get(repo.path) or watched.get(repo.common)
                if owner and not view.is_current(owner.snapshot.view, folder):
                    owner.have_done("read")
            for controller in watched.values():
                if tree := controller.snapshot.tree_at(folder):
                    return controller, tree
            if folder in watched or folder == "/":
                return watched.get(folder), None
            folder = os.path.dirname(folder)

    def repo(self, path: str) -> tuple[Controller, Tree | None]:
        controller, tree = self.lookup(path)
        # A mistyped path must not stand for the worktree around it.
        is_absent = not os.path.lexists(path) and not (tree and tree.worktree.path == real(path))
        if is_absent and any(entry.path == path for _, entry in self.entries()):
            raise CrewdError(f"{path} does not exist", f"`crewctl restore {shell_word(path)}` brings it back")
        if controller is None:
            hint = f"`crewctl add {shell_word(path)}` adds its repo"
            raise CrewdError(f"{path} is not in a repo that crewd knows", hint)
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

    def choose(self, paths: tuple[str, ...], *, worktrees_only: bool = False) -> dict[Controller, Ids]:
        """The worktrees at these paths. A path in a main checkout stands for all of its repo's; none, for all."""
        chosen: dict[Controller, Ids] = {} if paths else dict.fromkeys(self._registry.watched())
        for path in paths:
            controller, tree = self.worktree(path) if worktrees_only else self.repo(path)
            if tree is None and Roots(controller.snapshot.settings).is_a_worktrees_place(path):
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
        controller, tree = self.lookup(path, discover=True)
        all_roots = (Roots(each.snapshot.settings) for each in self._registry.watched())
        is_expected = not tree and any(roots.is_a_worktrees_place(path) for roots in all_roots)
        while not tree and is_expected and time.monotonic() < deadline:
            time.sleep(0.02)
            controller, tree = self.lookup(path)
        if controller and tree:
            return controller, tree
        return self.worktree(path) if is_expected else self.repo(path)
