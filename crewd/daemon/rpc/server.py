"""Serving JSON-RPC on the socket: a thread for each client, within limits."""

import contextlib
import functools
import inspect
import os
import select
import socket
import threading
import time
import typing
from collections.abc import Callable
from typing import Any, NewType

import msgspec

from crewd import __version__, system, wire
from crewd.files import documents
from crewd.messages import text
from crewd.messages.errors import CrewdError, UsageError
from crewd.store import log

Path = NewType("Path", str)
"""An absolute path."""
_LONGEST_PATH = 4096
_SILENCE = 30
_client = threading.local()


class _Refusal(Exception):
    def __init__(self, code: int, message: str) -> None:
        self.error = {"code": code, "message": message}


def hung_up() -> bool:
    """Whether the client of the current request has gone, so that waiting is pointless."""
    poller = select.poll()
    poller.register(_client.connection, select.POLLHUP)
    return bool(poller.poll(0))


def client_pid() -> int | None:
    return system.peer_pid(_client.connection)


def serve(listener: socket.socket, handlers: object) -> None:
    room = threading.BoundedSemaphore(wire.MAX_CLIENTS)

    def attend(connection: socket.socket) -> None:
        with connection, contextlib.suppress(OSError):
            try:
                _converse(connection, handlers)
            finally:
                room.release()

    while True:
        try:
            connection, _ = listener.accept()
        except OSError:
            time.sleep(0.1)  # out of descriptors
            continue
        if room.acquire(blocking=False):
            threading.Thread(target=attend, args=(connection,), name="client", daemon=True).start()
            continue
        with connection, contextlib.suppress(OSError):
            refusal = _Refusal(1, f"crewd already has its limit of {wire.MAX_CLIENTS} clients; try again")
            connection.sendall(wire.encode(id=None, error=refusal.error))


def _converse(connection: socket.socket, handlers: object) -> None:
    if system.peer_uid(connection) != os.getuid():
        return
    _client.connection = connection
    connection.settimeout(_SILENCE)
    with connection.makefile("rb") as stream:
        while line := stream.readline(wire.MAX_REQUEST_BYTES + 1):
            if len(line) > wire.MAX_REQUEST_BYTES:
                message = f"the request is larger than the limit of {text.size(wire.MAX_REQUEST_BYTES)}"
                connection.sendall(wire.encode(id=None, error=_Refusal(wire.INVALID_REQUEST, message).error))
                return
            connection.sendall(_answer(handlers, line))


def _answer(handlers: object, line: bytes) -> bytes:
    request: dict[str, Any] = {"id": None}
    try:
        request = _request(line)
        outcome: dict[str, object] = {"result": _bind(handlers, request["method"], request.get("params", {}))()}
    except _Refusal as refusal:
        outcome = {"error": refusal.error}
    except CrewdError as error:
        outcome = {"error": {"code": error.exit_code, "message": error.cause, "data": {"hint": error.hint}}}
    except OSError as error:
        outcome = {"error": {"code": 1, "message": str(error)}}
    except Exception as error:
        log.bug(method=request.get("method"))
        outcome = {"error": {"code": wire.INTERNAL_ERROR, "message": f"unexpected {error!r}; see `crewctl logs`"}}
    return wire.encode(id=request["id"], crewd=__version__, **outcome) if "id" in request else b""


def _request(line: bytes) -> dict[str, Any]:
    try:
        request = documents.parse_json(line, "the request")
    except UsageError as error:
        raise _Refusal(wire.PARSE_ERROR, error.cause) from None
    if not isinstance(request, dict) or request.get("jsonrpc") != "2.0" or not isinstance(request.get("method"), str):
        raise _Refusal(wire.INVALID_REQUEST, 'a request is one object with "jsonrpc": "2.0" and a method')
    return request


@functools.cache
def _signature(method: Callable[..., object]) -> tuple[inspect.Signature, dict[str, Any]]:
    return inspect.signature(method), typing.get_type_hints(method, include_extras=True)


def _bind(handlers: object, name: str, params: object) -> Callable[[], object]:
    method = getattr(handlers, name, None) if name.isidentifier() and not name.startswith("_") else None
    if method is None:
        raise _Refusal(wire.NO_SUCH_METHOD, f"there is no method {name[:80]}")
    signature, types = _signature(method)
    try:
        if not isinstance(params, dict):
            raise TypeError("params must be an object")
        signature.bind(**params)
        arguments = {key: msgspec.convert(value, types[key]) for key, value in params.items()}
        for path in [arguments.get("path"), *arguments.get("paths", ())]:
            if path is not None and (not os.path.isabs(path) or "\0" in path or len(os.fsencode(path)) > _LONGEST_PATH):
                raise ValueError(f"a path must be absolute, with no NUL and at most {_LONGEST_PATH} bytes")
    except (TypeError, ValueError, msgspec.ValidationError) as error:
        raise _Refusal(wire.INVALID_PARAMS, f"bad params for {name}: {str(error)[:200]}") from None
    return functools.partial(method, **arguments)
