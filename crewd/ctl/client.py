"""Calling the daemon. On the hot path: `_socket`, because `socket` takes as long to import as Python to start."""

from __future__ import annotations

import _socket
import json
import sys

from crewd import __version__, system, wire
from crewd.files import paths
from crewd.messages.errors import CrewdError, NoDaemonError, UsageError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_RESTART = "restart it with `crewctl install`, or stop `crewd` and start it again"


def call(method: str, patience: float | None = None, /, **params: object) -> Any:
    """`patience` bounds the wait for an answer, in seconds."""
    connection = _socket.socket(_socket.AF_UNIX)
    try:
        try:
            connection.connect(system.socket_address(paths.runtime(), wire.SOCKET_NAME))
        except (FileNotFoundError, ConnectionRefusedError, NotADirectoryError):
            hint = "start the service with `crewctl install`, or run `crewd REPO` in another terminal"
            raise NoDaemonError("crewd is not running", hint) from None
        connection.settimeout(patience)
        chunks = [b""]
        try:
            connection.sendall(wire.encode(id=1, method=method, params=params))
        except (BrokenPipeError, ConnectionResetError):
            chunks = [b""]  # a refusal may be waiting to be read
        while not chunks[-1].endswith(b"\n"):
            chunks.append(connection.recv(1 << 18))
            if not chunks[-1]:
                raise ConnectionResetError
    except ConnectionResetError:
        raise NoDaemonError("crewd stopped before it answered", "see `crewctl logs`") from None
    except OSError as error:
        raise CrewdError(f"cannot talk to crewd in {paths.runtime()}: {error.strerror or error}") from None
    finally:
        connection.close()
    return _result(json.loads(b"".join(chunks)))


def _result(reply: dict[str, Any]) -> Any:
    mismatch = f"the running daemon is crewd {reply.get('crewd')}, but crewctl is {__version__}"
    if reply.get("crewd", __version__) != __version__:
        if reply.get("error", {}).get("code") in (wire.NO_SUCH_METHOD, wire.INVALID_PARAMS):
            raise CrewdError(mismatch, _RESTART)
        print(f"crewctl: {mismatch}; {_RESTART}", file=sys.stderr)
    if error := reply.get("error"):
        kind = UsageError if error["code"] in (UsageError.exit_code, wire.INVALID_PARAMS) else CrewdError
        raise kind(error["message"], error.get("data", {}).get("hint", ""))
    return reply["result"]
