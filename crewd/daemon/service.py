"""Wiring: lanes to their work, settings to keepers, and start to stop."""

import contextlib
import os
import signal
import socket
import threading
import time
from collections.abc import Callable

from crewd import __version__, system, wire
from crewd.collect.observe import Depth
from crewd.config.load import Config
from crewd.daemon import events, fetching, noticing, preparing, server, sweeping
from crewd.daemon.api import Api
from crewd.daemon.crew import Crew
from crewd.daemon.keeper import Keeper
from crewd.daemon.queue import WorkQueue
from crewd.daemon.reloading import Reloader
from crewd.daemon.schedule import Schedule
from crewd.daemon.signals import Signals
from crewd.daemon.warming import Warmer
from crewd.files import documents, folders, paths
from crewd.messages.errors import CrewdError
from crewd.prepare import execute
from crewd.runners import choice
from crewd.store import hook_log, log

_CLOCK_CHECK = 5
_HEAD_START = 1
"""The first sweep has the machine to itself for this long: the scheduler alone takes 0.1 s to import."""
_GRACE = 3
_HOUSEKEEPING = "housekeeping"


class Service:
    def __init__(self, config: Config, load: Callable[[], Config], started: float) -> None:
        self._crew = Crew(config)
        self._started = started
        self._warmer = Warmer(self._crew)
        self._schedule: Schedule | None = None
        self._reloader = Reloader(self._crew, load, self._warmer, self._reschedule)

    def run(self, listener: socket.socket, signals: Signals) -> None:
        crew = self._crew
        crew.janitor.start()
        self._reloader.apply(crew.config, self._started)
        self._clear_leftovers()
        self._start_lanes()
        threading.Thread(
            target=server.serve, args=(listener, Api(crew, self._reloader.reload)), name="server", daemon=True
        ).start()
        log.info("started", version=__version__, pid=os.getpid(), repos=len(crew.keepers))
        _tell_systemd("READY=1")
        self._reloader.watch()
        jumped, wait = 0.0, _HEAD_START
        while not (received := signals.wait(wait)) - {signal.SIGHUP}:
            if received:
                self._reloader.soon()
            if self._schedule is None:
                self._start_schedule()
            if jumped != (jumped := crew.clock.jumped_at()):
                log.info("the clock jumped, or the machine woke")
                self._reschedule(afresh=True)
                for path in crew.keepers:
                    self._tick(path)
            system.shrink_heap()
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

    def _tick(self, path: str) -> None:
        crew = self._crew
        if keeper := crew.keepers.get(path):
            crew.sweeps.add(path)
            crew.refills.add(path)
            if time.monotonic() >= keeper.fetch_after and keeper.settings.gc.fetch:
                crew.fetches.add(path)
        elif path == _HOUSEKEEPING:
            self._reloader.soon()
            crew.janitor.tidy_all()
            hook_log.delete_old(path for keeper in crew.keepers.values() if keeper.view for path in keeper.view.by_path)

    def _reschedule(self, *, afresh: bool = False) -> None:
        intervals = {path: float(keeper.settings.gc.interval) for path, keeper in self._crew.keepers.items()}
        if self._schedule:
            self._schedule.set(intervals | {_HOUSEKEEPING: 600}, afresh=afresh)

    def _clear_leftovers(self) -> None:
        """Spares do not outlast the daemon, so there is never a half-made one to trust."""
        roots = [os.path.realpath(root) for keeper in self._crew.keepers.values() for root in keeper.settings.roots()]
        places = [paths.state(), *(f"{root}/{folders.SIDE_FOLDER}" for root in (*roots, *self._crew.keepers))]
        for scratch in execute.leftover_scratch():
            self._crew.janitor.chores.add(scratch)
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
            os.unlink(paths.runtime(wire.SOCKET_NAME))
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
