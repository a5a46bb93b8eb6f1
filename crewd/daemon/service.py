"""From start to stop: the registry, the server, and the timed passes."""

import contextlib
import os
import signal
import socket
import threading
import time
from collections.abc import Callable

from crewd import __version__, system, wire
from crewd.config.load import Config
from crewd.daemon.registry import Registry
from crewd.daemon.repo.lifecycle import watching
from crewd.daemon.rpc import server
from crewd.daemon.rpc.handlers import Handlers
from crewd.daemon.runtime.schedule import Schedule
from crewd.daemon.runtime.signals import Signals
from crewd.files import paths
from crewd.messages.errors import CrewdError
from crewd.prepare import leftovers
from crewd.runners import choice
from crewd.store import hook_log, log

_CLOCK_CHECK = 5
_GRACE = 3
_CHORES = {"discovery": 30.0, "housekeeping": 600.0}


def run(read_config: Callable[..., Config], started: float, listener: socket.socket, signals: Signals) -> None:
    registry, out_of_time = Registry(read_config, started), threading.Event()
    for leftover in leftovers.find(registry.config.settings.repos):
        registry.shared.to_delete.add(leftover)
    schedule = Schedule(lambda key: _tick(registry, key))
    registry.start(lambda: schedule.set(_intervals(registry)))
    handlers = Handlers(registry, out_of_time)
    threading.Thread(target=server.serve, args=(listener, handlers), name="server", daemon=True).start()
    log.info("started", version=__version__, pid=os.getpid(), repos=len(registry.watched()))
    _tell_systemd("READY=1")
    for runner in {settings.runner for settings in registry.config.settings.repos}:
        with contextlib.suppress(CrewdError):
            choice.choose(runner)  # so that the first worktree need not wait for the runner's trial
    jumped_at = 0.0
    while not (received := signals.wait(_CLOCK_CHECK)) - {signal.SIGHUP}:
        if received:
            registry.reload_soon()
        if jumped_at != (jumped_at := registry.shared.clock.jumped_at()):
            log.info("the clock jumped, or the machine woke")
            schedule.set(_intervals(registry), afresh=True)
            for controller in registry.watched():
                controller.send(watching.woke)
        system.shrink_heap()
    _stop(registry, out_of_time)


def _intervals(registry: Registry) -> dict[str, float]:
    return {path: float(each.snapshot.settings.gc.interval) for path, each in registry.controllers.items()} | _CHORES


def _tick(registry: Registry, key: str) -> None:
    if key == "discovery":
        registry.discover_soon()
    elif key == "housekeeping":
        registry.reload_soon()
        hook_log.delete_old(tree.record.path for each in registry.watched() for tree in each.snapshot.trees.values())
    else:
        registry.controllers[key].context.post(watching.tick)


def _stop(registry: Registry, out_of_time: threading.Event) -> None:
    _tell_systemd("STOPPING=1")
    with contextlib.suppress(OSError):
        os.unlink(paths.runtime(wire.SOCKET_NAME))
    for message in watching.stop, watching.give_up:
        deadline = time.monotonic() + _GRACE
        for controller in registry.controllers.values():
            controller.send(message)
        for controller in registry.controllers.values():
            controller.wait_for(watching.may_exit, deadline - time.monotonic())
        out_of_time.set()
    log.info("stopped")


def _tell_systemd(message: str) -> None:
    if address := os.environ.get("NOTIFY_SOCKET"):
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel, contextlib.suppress(OSError):
            channel.sendto(message.encode(), "\0" + address[1:] if address[0] == "@" else address)
