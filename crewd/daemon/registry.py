"""Which repos there are: from the settings, added, discovered, or known only for their trash."""

import contextlib
import os
import threading
import time
from collections.abc import Callable

from msgspec import structs

from crewd.collect import trash
from crewd.collect.trash import Entry
from crewd.config import load
from crewd.config.load import Config
from crewd.config.schema import RepoSettings
from crewd.daemon.jobs.context import Shared
from crewd.daemon.repo.controller import Controller
from crewd.daemon.repo.lifecycle import watching
from crewd.daemon.repo.snapshot import Snapshot
from crewd.daemon.repo.state import State, Tree
from crewd.daemon.runtime.queue import WorkQueue
from crewd.discovery.finder import Discovered, Finder
from crewd.files import paths
from crewd.git import locate, view
from crewd.messages.errors import CrewdError
from crewd.store import log

_EDIT_SETTLES = 0.3
"""Editors truncate a file and then write it; the empty moment must not count as settings."""
_NOTHING = Discovered({}, [], None)


class Registry:
    """A controller is never replaced. When its repo leaves the settings, it drains and keeps the trash."""

    def __init__(self, read_config: Callable[..., Config], started: float) -> None:
        self.shared = Shared(self._taken_ports)
        self.controllers: dict[str, Controller] = {}
        """Replaced whole, so that readers need no lock."""
        self.trouble = ""
        self._read_config = read_config
        self._started = started
        self._lock = threading.Lock()
        self._later = WorkQueue[Callable[[], None]]("settings", 1, self._quietly)
        self._finder = Finder()
        self.config = read_config()
        self._discovered = self._finder.look() if self.config.settings.discover else _NOTHING
        self.config = read_config(discovered=self._discovered.repos)

    def start(self, repos_changed: Callable[[], None]) -> None:
        self._repos_changed = repos_changed
        entries: dict[str, dict[str, Entry]] = {}
        for entry in trash.in_state():
            entries.setdefault(entry.repo.path, {})[entry.id] = entry
        watched = {settings.path: settings for settings in self.config.settings.repos}
        for path in watched | entries:
            settings = watched.get(path) or self._default_settings(path)
            state = State(self.config, settings, path in watched, self._started, True, entries=entries.get(path, {}))
            self.controllers[path] = Controller(state, self.shared)
        for controller in self.controllers.values():
            controller.send(watching.tick)
        repos_changed()
        self.discover_soon()
        self._watch_settings()

    def watched(self) -> list[Controller]:
        return [controller for controller in self.controllers.values() if controller.snapshot.active]

    def _taken_ports(self) -> set[int]:
        return {tree.record.port for each in self.controllers.values() for tree in each.snapshot.trees.values()}

    def _default_settings(self, path: str) -> RepoSettings:
        return RepoSettings(path=path, **structs.asdict(self.config.settings.defaults))

    def reload_soon(self) -> None:
        self._later.add(self.reload, _EDIT_SETTLES)

    def discover_soon(self) -> None:
        self._later.add(self.discover)

    def _quietly(self, work: Callable[[], None]) -> None:
        with contextlib.suppress(CrewdError):  # it is in `trouble`
            work()

    def _watch_settings(self) -> None:
        with contextlib.suppress(OSError):  # the housekeeping tick reloads too
            # The name as well as its target: a dotfile manager makes it a link, and may re-point it.
            self.shared.watchers.watch("settings", [*load.files(), paths.config()], self.reload_soon, edits=True)

    def discover(self, *hints: str) -> None:
        """`hints` are folders where an agent is known to be working."""
        with self._lock:
            before = self._discovered
            self._discovered = found = self._finder.look(*hints) if self.config.settings.discover else _NOTHING
            with contextlib.suppress(OSError):  # a tick looks too
                self.shared.watchers.watch("discovery", found.watch, self.discover_soon, edits=True)
        if found.again_in is not None:
            self._later.add(self.discover, found.again_in)
        if found.repos.keys() != before.repos.keys() or not all(map(load.still_exists, self.config.discovered)):
            self.reload()

    def reload(self) -> None:
        """A broken edit leaves the last good settings in force, and a warning."""
        with self._lock:
            self._watch_settings()
            try:
                config = self._read_config(discovered=self._discovered.repos)
            except CrewdError as error:
                if str(error) not in self.trouble:
                    log.warning("settings not reloaded", error=str(error))
                self.trouble = f"the last good settings stay in force: {error}"
                raise
            self.trouble = ""
            if config != self.config:
                self._apply(config)
                self._repos_changed()
                log.info("settings reloaded", repos=len(config.settings.repos))
                self.discover_soon()

    def _apply(self, config: Config) -> None:
        self.config, watched = config, {settings.path: settings for settings in config.settings.repos}
        for path, settings in watched.items():
            if path not in self.controllers:
                added = Controller(State(config, settings, False, 0, False), self.shared)
                self.controllers = self.controllers | {path: added}
        for path, controller in self.controllers.items():
            since = self._discovered.repos.get(path) if path in config.discovered else None
            settings = watched.get(path) or self._default_settings(path)
            controller.send(watching.configure, config, settings, (since or time.time()) if path in watched else None)

    def lookup(self, path: str, *, fresh: bool = True, discover: bool = False) -> tuple[Controller | None, Tree | None]:
        """The repo and linked worktree that hold `path`. `fresh` does not wait for the watcher to fire."""
        if discover and self.config.settings.discover and not self.lookup(path, fresh=False)[0]:
            with contextlib.suppress(CrewdError):
                self.discover(path)
        watched = {controller.path: controller for controller in self.watched()}
        is_listed_link = os.path.islink(path) and any(each.snapshot.tree_at(path) for each in watched.values())
        folder = path if is_listed_link else paths.real(path)
        while True:
            if fresh and locate.git_dir_of(folder):
                repo = locate.repo_at(folder)
                owner = watched.get(repo.path) or watched.get(repo.common)
                if owner and not _is_current(owner.snapshot, folder):
                    owner.have_done("read")
            for controller in watched.values():
                if tree := controller.snapshot.tree_at(folder):
                    return controller, tree
            if folder in watched or folder == "/":
                return watched.get(folder), None
            folder = os.path.dirname(folder)


def _is_current(snapshot: Snapshot, checkout: str) -> bool:
    """Reading one worktree is much cheaper than reading a whole repo."""
    tree = snapshot.tree_at(checkout)
    return bool(tree and snapshot.view and view.is_current(snapshot.view.repo, tree.worktree))
