"""Wiring: lanes to their work, settings to keepers, and start to stop."""

import contextlib
import os
import signal
import socket
import threading
import time
from collections.abc import Callable

from crewd import __version__, documents, folders, paths, protocol
from crewd.collect.observe import Depth
from crewd.config import added
from crewd.config.load import Config
from crewd.daemon import events, fetching, noticing, preparing, server, sweeping
from crewd.daemon.api import Api
from crewd.daemon.crew import Crew
from crewd.daemon.keeper import Keeper
from crewd.daemon.queue import WorkQueue
from crewd.daemon.schedule import Schedule
from crewd.daemon.signals import Signals
from crewd.daemon.warming import Warmer
from crewd.errors import CrewdError
from crewd.prepare.stock import Stock
from crewd.runners import choice
from crewd.store import hook_log, log

_CLOCK_CHECK = 5
_HEAD_START = 1
"""The first sweep has the machine to itself for this long: the scheduler alone takes 0.1 s to import."""
_EDIT_SETTLES = 0.3
"""Editors truncate a file and then write it; the empty moment must not count as settings."""
_GRACE = 3
_HOUSEKEEPING = "housekeeping"


class Service:
    def __init__(self, config: Config, load: Callable[[], Config], started: float) -> None:
        self._crew = Crew(config)
        self._load = load
        self._started = started
        self._warmer = Warmer(self._crew)
        self._schedule: Schedule | None = None
        self._reloads = WorkQueue[str]("reload", 1)
        self._reload_lock = threading.Lock()

    def run(self, listener: socket.socket, signals: Signals) -> None:
        crew = self._crew
        crew.janitor.start()
        self._apply(crew.config, self._started)
        self._clear_leftovers()
        self._start_lanes()
        threading.Thread(
            target=server.serve, args=(listener, Api(crew, self.reload)), name="server", daemon=True
        ).start()
        log.info("started", version=__version__, pid=os.getpid(), repos=len(crew.keepers))
        _tell_systemd("READY=1")
        self._watch_settings()
        jumped, wait = 0.0, _HEAD_START
        while not (received := signals.wait(wait)) - {signal.SIGHUP}:
            if received:
                self._reload_soon()
            if self._schedule is None:
                self._start_schedule()
            if jumped != (jumped := crew.clock.jumped_at()):
                log.info("the clock jumped, or the machine woke")
                self._reschedule(afresh=True)
                for path in crew.keepers:
                    self._tick(path)
            wait = _CLOCK_CHECK
        self._stop()

    def _start_schedule(self) -> None:
        crew = self._crew
        for path in crew.keepers:
            crew.fetches.add(path)
        for runner in {keeper.settings.runner for keeper in crew.keepers.values()}:
            with contextlib.suppress(CrewdError):
                choice.choose(runner)  # so that the first worktree need not wait for the probe
        self._schedule = Schedule(self._tick)
        self._reschedule()

    def _start_lanes(self) -> None:
        crew = self._crew

        def lane(queue: WorkQueue[str], topic: str, work: Callable[[Keeper], object]) -> None:
            def handle(path: str) -> None:
                if keeper := crew.keepers.get(path):
                    with keeper.guarding(topic):
                        work(keeper)

            queue.start(handle)

        def prepare(key: tuple[str, str]) -> None:
            if keeper := crew.keepers.get(key[0]):
                preparing.prepare(crew, keeper, key[1])

        def fetch(keeper: Keeper) -> None:
            if not crew.paused and crew.config.gc_enabled:
                fetching.fetch_base(crew, keeper, fetching.BACKGROUND_TIMEOUT)

        lane(crew.notices, "cannot notice changes", lambda keeper: noticing.notice(crew, keeper))
        lane(
            crew.sweeps,
            "cannot sweep",
            lambda k: sweeping.sweep(crew, k, Depth(background=True), act=k.settings.gc.auto),
        )
        lane(crew.fetches, "cannot start a fetch", fetch)
        lane(crew.events, "cannot run conditional hooks", lambda keeper: events.deliver(crew, keeper))
        lane(crew.refills, "cannot refill spares", self._warmer.refill)
        crew.preparations.start(prepare)
        self._reloads.start(lambda _: self._reload_quietly())

    def _tick(self, path: str) -> None:
        crew = self._crew
        if keeper := crew.keepers.get(path):
            crew.sweeps.add(path)
            crew.refills.add(path)
            if time.monotonic() >= keeper.fetch_after and keeper.settings.gc.fetch:
                crew.fetches.add(path)
        elif path == _HOUSEKEEPING:
            self._reload_soon()
            crew.janitor.tidy_all()
            hook_log.delete_old(path for keeper in crew.keepers.values() if keeper.view for path in keeper.view.by_path)

    def _reschedule(self, *, afresh: bool = False) -> None:
        intervals = {path: float(keeper.settings.gc.interval) for path, keeper in self._crew.keepers.items()}
        if self._schedule:
            self._schedule.set(intervals | {_HOUSEKEEPING: 600}, afresh=afresh)

    def _reload_soon(self) -> None:
        self._reloads.add("settings", _EDIT_SETTLES)

    def _reload_quietly(self) -> None:
        with contextlib.suppress(CrewdError):
            self.reload()

    def reload(self) -> None:
        """A broken edit leaves the last good settings in force, and a warning."""
        crew = self._crew
        with self._reload_lock:
            self._watch_settings()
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
                self._apply(config, time.time())
                log.info("settings reloaded", repos=len(crew.keepers))
                for keeper in crew.keepers.values():
                    noticing.notice(crew, keeper)

    def _watch_settings(self) -> None:
        with contextlib.suppress(OSError):  # the housekeeping tick reloads too
            files = [paths.config("config.toml"), paths.config("repos.d"), *added.files()]
            # The name as well as its target: a dotfile manager makes it a link, and may re-point it.
            self._crew.watchers.watch("settings", [*files, paths.config()], self._reload_soon, edits=True)

    def _apply(self, config: Config, known_since: float) -> None:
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
        self._reschedule()

    def _clear_leftovers(self) -> None:
        """Spares do not outlast the daemon, so there is never a half-made one to trust."""
        roots = [os.path.realpath(root) for keeper in self._crew.keepers.values() for root in keeper.settings.roots()]
        places = [paths.state(), *(f"{root}/{folders.SIDE_FOLDER}" for root in (*roots, *self._crew.keepers))]
        for name in "trash", "repos", "holds":
            for draft in documents.drafts(paths.state(name)):
                self._crew.janitor.chores.add(draft)
        for place in places:
            with contextlib.suppress(OSError):
                for folder in folders.children(f"{place}/spares") + folders.children(f"{place}/doomed"):
                    self._crew.janitor.chores.add(folder)

    def _stop(self) -> None:
        crew = self._crew
        _tell_systemd("STOPPING=1")
        with contextlib.suppress(OSError):
            os.unlink(paths.runtime(protocol.SOCKET_NAME))
        crew.stopping.set()
        for keeper in crew.keepers.values():
            for cancel in list(keeper.preparing.values()):
                cancel.set()
        for queue in crew.notices, crew.sweeps, crew.fetches, crew.events, crew.refills, crew.preparations:
            queue.stop()
        crew.events.wait_until_idle(_GRACE)
        crew.out_of_time.set()
        for queue in crew.events, crew.preparations, crew.fetches, crew.refills:
            queue.wait_until_idle(_GRACE)
        for keeper in crew.keepers.values():
            if keeper.moving:  # a removal is safe to cut short, but tidier finished
                keeper.sweep_lock.acquire(timeout=_GRACE)
        log.info("stopped")


def _tell_systemd(message: str) -> None:
    if address := os.environ.get("NOTIFY_SOCKET"):
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel, contextlib.suppress(OSError):
            channel.sendto(message.encode(), "\0" + address[1:] if address[0] == "@" else address)
