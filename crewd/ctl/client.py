"""Calling the daemon. On the hot path: `_socket`, because `socket` takes as long to import as Python to start."""

from __future__ import annotations

import _socket
import json
import os
import sys

from crewd import __version__, system, wire
from crewd.files import paths
from crewd.messages.errors import CrewdError, NoDaemonError, UsageError

_RESTART = "restart it with `crewctl install`, or stop `crewd` and start it again"

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Literal, overload

    from crewd.wire import replies


if TYPE_CHECKING:

    @overload
    def call(method: Literal["ping"], patience: float | None = None, /) -> replies.Ping: ...
    @overload
    def call(method: Literal["status"], /, *, path: str | None = None, refresh: bool = False) -> replies.Status: ...
    @overload
    def call(method: Literal["why"], /, *, path: str) -> replies.Why: ...
    @overload
    def call(
        method: Literal["gc"],
        /,
        *,
        paths: list[str],
        dry_run: bool,
        ignore_activity: bool = False,
        from_hook: bool = False,
    ) -> replies.Sweep: ...
    @overload
    def call(
        method: Literal["done"],
        /,
        *,
        paths: list[str],
        stop: bool = False,
        own_pids: list[int],
        older_than: float | None = None,
        from_hook: bool = False,
    ) -> replies.Done: ...
    @overload
    def call(method: Literal["clean"], /, *, paths: list[str], older_than: float) -> replies.Clean: ...
    @overload
    def call(method: Literal["wait"], /, *, path: str, timeout: float) -> replies.Waited: ...
    @overload
    def call(method: Literal["prepare"], /, *, path: str) -> replies.Queued: ...
    @overload
    def call(method: Literal["plan"], /, *, path: str) -> replies.Plan: ...
    @overload
    def call(method: Literal["task"], /, *, path: str, branch: str, skip: bool) -> replies.Task: ...
    @overload
    def call(method: Literal["trash"], /) -> replies.Trash: ...
    @overload
    def call(method: Literal["empty_trash"], /, *, ids: list[str]) -> replies.Emptied: ...
    @overload
    def call(method: Literal["restore"], /, *, path: str, id: str = "") -> replies.Restored: ...
    @overload
    def call(method: Literal["pin"], /, *, path: str, pinned: bool) -> replies.Pinned: ...
    @overload
    def call(method: Literal["pause"], /, *, paused: bool) -> replies.Paused: ...
    @overload
    def call(method: Literal["reload"], /) -> replies.Reloaded: ...
    @overload
    def call(method: Literal["conditional_hooks"], /, *, path: str) -> replies.ConditionalHooks: ...
    @overload
    def call(method: Literal["arrive"], patience: float, /, **params: object) -> replies.Arrived: ...
    @overload
    def call(method: Literal["tool_called"], patience: float, /, **params: object) -> replies.HookOutput: ...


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
        try:  # noqa: SIM105  # `contextlib` is slow to import
            connection.sendall(wire.encode(id=1, method=method, params=params))
        except (BrokenPipeError, ConnectionResetError):
            pass  # a refusal may be waiting to be read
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
    return _result(b"".join(chunks))


def in_hook() -> bool:
    """Whether a conditional hook is running this command. The daemon must then not wait for its hooks."""
    return os.environ.get("CREWD_EVENT", "").startswith(("worktree_", "base_"))


class _OtherVersions(dict[str, object]):
    """An object in the reply of a daemon that has not been restarted since an upgrade."""

    def __missing__(self, key: str) -> object:
        raise CrewdError(f"the running daemon does not report {key}", _RESTART)


def _result(line: bytes) -> Any:
    reply = json.loads(line)
    mismatch = f"the running daemon is crewd {reply.get('crewd')}, but crewctl is {__version__}"
    if reply.get("crewd", __version__) != __version__:
        if reply.get("error", {}).get("code") in (wire.NO_SUCH_METHOD, wire.INVALID_PARAMS):
            raise CrewdError(mismatch, _RESTART)
        print(f"crewctl: {mismatch}; {_RESTART}", file=sys.stderr)
        reply = json.loads(line, object_hook=_OtherVersions)
    if error := reply.get("error"):
        kind = UsageError if error["code"] in (UsageError.exit_code, wire.INVALID_PARAMS) else CrewdError
        raise kind(error["message"], error.get("data", {}).get("hint", ""))
    return reply["result"]
