"""Which repos there are: from the settings, added, discovered, or known only for their trash."""

import threading
import time
from collections.abc import Callable

from crewd.collect import trash
from crewd.config import load
from crewd.daemon.jobs.job import Shared
from crewd.daemon.repo.controller import Controller
from crewd.daemon.repo.lifecycle import watching
from crewd.daemon.repo.state import State
from crewd.daemon.runtime.queue import WorkQueue
from crewd.daemon.runtime.schedule import Schedule
from crewd.discovery.in_force import InForce
from crewd.prepare.ports import Ports
from crewd.store import log

_EDIT_SETTLES = 0.3
"""Editors truncate a file and then write it; the empty moment must not count as settings."""


class Registry:
    """A controller is never replaced. When its repo leaves the settings, it drains and keeps the trash."""

    def __init__(self, in_force: InForce) -> None:
        self.in_force, self.schedule = in_force, Schedule()
        self.shared = Shared(Ports(self._taken_ports))
        self.controllers: dict[str, Controller] = {}
        """Replaced whole, so that readers need no lock."""
        self._lock = threading.Lock()
        self._later = WorkQueue[Callable[[], None]]("settings", 1, log.result_or_error)  # `status` shows an error

    def start(self, started: float) -> None:
        config, entries = self.in_force.config, trash.by_repo()
        for path in [*config.repos, *entries.keys() - config.repos.keys()]:
            state = State(config, config.of(path), path in config.repos, started, True, entries=entries.get(path, {}))
            self.controllers[path] = Controller(state, self.shared)
        for controller in self.controllers.values():
            controller.send(watching.tick)
            self._schedule_ticks(controller)
        self.discover_soon()
        self.reload_soon()  # which sets the watch

    def _schedule_ticks(self, controller: Controller) -> None:
        interval = controller.snapshot.settings.gc.interval
        self.schedule.every(interval, controller.path, lambda: controller.send(watching.tick))

    def watched(self) -> list[Controller]:
        return [controller for controller in self.controllers.values() if controller.snapshot.active]

    def _taken_ports(self) -> set[int]:
        return {tree.record.port for each in self.controllers.values() for tree in each.snapshot.trees.values()}

    def reload_soon(self) -> None:
        self._later.add(self.reload, _EDIT_SETTLES)

    def discover_soon(self) -> None:
        self._later.add(self.discover)

    def discover(self, *hints: str) -> None:
        with self._lock:
            has_news, found = self.in_force.discover(*hints), self.in_force.discovered
            self.shared.watchers.watch("discovery", found.watch, self.discover_soon, edits=True)
        if found.again_in is not None:
            self._later.add(self.discover, found.again_in)
        if has_news:
            self.reload()

    def reload(self) -> None:
        with self._lock:
            self.shared.watchers.watch("settings", load.files(), self.reload_soon, edits=True)
            if not self.in_force.reload():
                return
            config = self.in_force.config
            for path in config.repos:
                if path not in self.controllers:
                    added = Controller(State(config, config.of(path), False, 0, False), self.shared)
                    self.controllers = self.controllers | {path: added}
            for path, controller in self.controllers.items():
                since = (self.in_force.in_use_since(path) or time.time()) if path in config.repos else None
                controller.send(watching.configure, config, config.of(path), since)
                self._schedule_ticks(controller)
            log.info("settings reloaded", repos=len(config.repos))
            self.discover_soon()
