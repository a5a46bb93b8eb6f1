"""Serving the socket: a thread for each client, within limits."""

import contextlib
import os
import select
import socket
import threading
import time

from crewd import system, wire
from crewd.store import log
from crewd.wire import requests

_SILENCE = 30
_client = threading.local()
_room = threading.BoundedSemaphore(wire.MAX_CLIENTS)


def hung_up() -> bool:
    """Whether the client of the current request has gone, so that waiting is pointless."""
    poller = select.poll()
    poller.register(_client.connection, select.POLLHUP)
    return bool(poller.poll(0))


def client_pid() -> int | None:
    return system.peer_pid(_client.connection)


def serve(listener: socket.socket, handlers: object) -> None:
    while True:
        try:
            connection, _ = listener.accept()
        except OSError:
            time.sleep(0.1)  # out of descriptors
            continue
        if _room.acquire(blocking=False):
            threading.Thread(target=_converse, args=(connection, handlers), name="client", daemon=True).start()
            continue
        with connection, contextlib.suppress(OSError):
            connection.sendall(requests.TOO_MANY_CLIENTS)


def _converse(connection: socket.socket, handlers: object) -> None:
    with connection, contextlib.suppress(OSError), contextlib.ExitStack() as afterwards:
        afterwards.callback(_room.release)
        if system.peer_uid(connection) != os.getuid():
            return
        _client.connection, stream = connection, afterwards.enter_context(connection.makefile("rb"))
        connection.settimeout(_SILENCE)
        while line := stream.readline(wire.MAX_REQUEST_BYTES + 1):
            if len(line) > wire.MAX_REQUEST_BYTES:
                connection.sendall(requests.TOO_LARGE)
                return
            connection.sendall(requests.answer(line, handlers, log.result_or_error))
