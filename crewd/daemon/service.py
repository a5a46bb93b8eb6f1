"""From start to stop: the registry, the server, and the timed passes."""

import os
import signal
import socket
import threading
import time
from collections.abc import Callable

from crewd import __version__, system
from crewd.config.load import Config
from crewd.daemon.registry import Registry
from crewd.daemon.repo.lifecycle import watching
from crewd.daemon.rpc import server
from crewd.daemon.rpc.handlers import Handlers
from crewd.daemon.runtime.signals import Signals
from crewd.discovery.in_force import InForce
from crewd.prepare import debris
from crewd.runners import choice
from crewd.store import hook_log, log
from crewd.system.service import tell_systemd
from crewd.wire.listener import turn_new_clients_away

_CLOCK_CHECK = 5
_GRACE = 3


def run(read_config: Callable[..., Config], started: float, listener: socket.socket, signals: Signals) -> None:
    registry, out_of_time = Registry(InForce(read_config)), threading.Event()
    for leftover in debris.find(registry.in_force.config.settings.repos):
        registry.shared.to_delete.add(leftover)
    registry.start(started)
    registry.schedule.every(30, "discovery", registry.discover_soon)
    registry.schedule.every(600, "housekeeping", lambda: _keep_house(registry))
    handlers = Handlers(registry, out_of_time)
    threading.Thread(target=server.serve, args=(listener, handlers), name="server", daemon=True).start()
    log.info("started", version=__version__, pid=os.getpid(), repos=len(registry.watched()))
    tell_systemd("READY=1")
    choice.try_ahead(registry.in_force.config.settings.repos)
    jumped_at = 0.0
    while not (received := signals.wait(_CLOCK_CHECK)) - {signal.SIGHUP}:
        if received:
            registry.reload_soon()
        if jumped_at != registry.shared.clock.jumped_at():
            jumped_at = registry.shared.clock.jumped_at()
            log.info("the clock jumped, or the machine woke")
            registry.schedule.restart()
            for controller in registry.watched():
                controller.send(watching.woke)
        system.shrink_heap()
    _stop(registry, out_of_time)


def _keep_house(registry: Registry) -> None:
    registry.reload_soon()
    hook_log.delete_old(tree.record.path for each in registry.watched() for tree in each.snapshot.trees.values())


def _stop(registry: Registry, out_of_time: threading.Event) -> None:
    tell_systemd("STOPPING=1")
    turn_new_clients_away()
    for spare_hooks in True, False:  # conditional hooks get a little longer
        deadline = time.monotonic() + _GRACE
        for controller in registry.controllers.values():
            controller.send(watching.stop, spare_hooks=spare_hooks)
        for controller in registry.controllers.values():
            controller.wait_for(watching.may_exit, deadline - time.monotonic())
        out_of_time.set()
    log.info("stopped")
