"""Keeping the settings in force, and the keepers, in step with the files."""

import contextlib
import threading
import time
from collections.abc import Callable

from crewd.config import added
from crewd.config.load import Config
from crewd.daemon import noticing
from crewd.daemon.crew import Crew
from crewd.daemon.keeper import Keeper
from crewd.daemon.queue import WorkQueue
from crewd.daemon.warming import Warmer
from crewd.files import paths
from crewd.messages.errors import CrewdError
from crewd.prepare.stock import Stock
from crewd.store import log

_EDIT_SETTLES = 0.3
"""Editors truncate a file and then write it; the empty moment must not count as settings."""


class Reloader:
    def __init__(self, crew: Crew, load: Callable[[], Config], warmer: Warmer, applied: Callable[[], None]) -> None:
        self._crew, self._load, self._warmer, self._applied = crew, load, warmer, applied
        self._reload_lock = threading.Lock()
        self._reloads = WorkQueue[str]("reload", 1)
        self._reloads.start(lambda _: self._reload_quietly())

    def soon(self) -> None:
        self._reloads.add("settings", _EDIT_SETTLES)

    def _reload_quietly(self) -> None:
        with contextlib.suppress(CrewdError):
            self.reload()

    def reload(self) -> None:
        """A broken edit leaves the last good settings in force, and a warning."""
        crew = self._crew
        with self._reload_lock:
            self.watch()
            try:
                config = self._load()
            except CrewdError as error:
                warning = f"the last good settings stay in force: {error}"
                if crew.warnings.get("settings") != warning:
                    log.warning("settings not reloaded", error=str(error))
                crew.warnings = crew.warnings | {"settings": warning}
                raise
            crew.warnings = {}
            if config != crew.config:
                self.apply(config, time.time())
                log.info("settings reloaded", repos=len(crew.keepers))
                for keeper in crew.keepers.values():
                    noticing.notice(crew, keeper)

    def watch(self) -> None:
        with contextlib.suppress(OSError):  # the housekeeping tick reloads too
            files = [paths.config("config.toml"), paths.config("repos.d"), *added.files()]
            # The name as well as its target: a dotfile manager makes it a link, and may re-point it.
            self._crew.watchers.watch("settings", [*files, paths.config()], self.soon, edits=True)

    def apply(self, config: Config, known_since: float) -> None:
        crew, before = self._crew, self._crew.keepers
        keepers = {}
        crew.config = config
        for settings in config.settings.repos:
            try:
                keeper = before.get(settings.path) or Keeper(settings, known_since, Stock(crew.janitor.chores.add))
            except (CrewdError, OSError) as error:
                crew.warnings = crew.warnings | {settings.path: f"{settings.path} is not watched: {error}"}
                continue
            keeper.settings = settings
            keepers[settings.path] = keeper
        crew.keepers = keepers
        for path in before.keys() - keepers.keys():
            crew.watchers.watch(path, [], bool)
            self._warmer.clear(before[path])
            for cancel in list(before[path].preparing.values()):
                cancel.set()
        for path in keepers:
            crew.sweeps.add(path)
            crew.refills.add(path)
        self._applied()
