"""Opening the private socket. A lock sees to it that only one daemon does."""

import contextlib
import os
import socket

from crewd import system, wire
from crewd.files import paths
from crewd.files.locks import try_lock
from crewd.messages.errors import CrewdError


def listen() -> socket.socket:
    folder = paths.runtime()
    try:
        paths.make_private(folder)
        if os.stat(folder).st_uid != os.getuid():
            raise CrewdError(f"{folder} belongs to another user")
        os.chmod(folder, 0o700)
        lock = os.open(f"{folder}/lock", os.O_RDWR | os.O_CREAT, 0o600)  # held until the process ends
        if not try_lock(lock):
            raise CrewdError("crewd is already running", "see `crewctl status`")
        with contextlib.suppress(FileNotFoundError):  # only the lock's holder may clear a stale socket
            os.unlink(paths.runtime(wire.SOCKET_NAME))
        listener = socket.socket(socket.AF_UNIX)
        listener.bind(system.socket_address(folder, wire.SOCKET_NAME))
        os.chmod(paths.runtime(wire.SOCKET_NAME), 0o600)
    except OSError as error:
        raise CrewdError(
            f"cannot listen in {folder}: {error.strerror}", "make it writable, or set CREWD_HOME"
        ) from None
    listener.listen(wire.MAX_CLIENTS)
    return listener


def turn_new_clients_away() -> None:
    with contextlib.suppress(OSError):
        os.unlink(paths.runtime(wire.SOCKET_NAME))
