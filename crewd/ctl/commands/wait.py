"""`wait`: block until a worktree's preparation has ended. Agents start behind it, so it imports little."""

from __future__ import annotations

import os
import sys
import time

from crewd.ctl import client, naming, terminal
from crewd.ctl.terminal import quoted, short
from crewd.files import paths
from crewd.messages import text
from crewd.messages.errors import CrewdError, TimedOutError
from crewd.wire import UNDER_WAY

TYPE_CHECKING = False
if TYPE_CHECKING:
    from argparse import Namespace

    from crewd.wire.replies import Waited

_FOREVER = 10**9
_SHORT_CALL, _LONG_CALL = 0.1, 6


def wait(arguments: Namespace) -> int:
    if not arguments.then:
        report(arguments, until_ended(arguments, naming.worktree(arguments.path), arguments.timeout))
        return 0
    variables = {}
    try:
        result = until_ended(arguments, naming.worktree(arguments.path), arguments.timeout)
        variables = result["variables"]
        _check(result)
    except TimedOutError:
        raise
    except CrewdError as error:
        terminal.warn(f"warning: {error}")
    return _become(arguments.then, variables)


def _become(command: list[str], variables: dict[str, str]) -> int:
    import signal

    sys.stderr.flush()
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and the command would inherit that
    try:
        os.execvpe(command[0], command, os.environ | variables)
    except (OSError, ValueError) as error:
        terminal.warn(f"cannot run {command[0]}: {error.strerror if isinstance(error, OSError) else error}")
        return 127


def until_ended(arguments: Namespace, path: str, timeout: float | None) -> Waited:
    """On a terminal, the hook's output shows meanwhile."""
    progress = sys.stderr.isatty() and not arguments.json
    deadline = time.monotonic() + (_FOREVER if timeout is None else timeout)
    follower = None
    said_paused = False
    while True:
        left = max(0, deadline - time.monotonic())
        # The daemon waits for a worktree to appear only within one call.
        step = _SHORT_CALL if progress and os.path.lexists(path) and _in_worktree(path) else _LONG_CALL
        result = client.call("wait", path=path, timeout=min(left, step))
        waiting = result["state"] in UNDER_WAY
        if progress and follower is None and result["state"] == "running":
            from crewd.ctl.follow import Follower

            follower = Follower(paths.hook_log(result["path"]))
        if follower:
            for line in text.output_lines(follower.read(whole_lines=waiting)):
                print(f"  {line}", file=sys.stderr)
        if not waiting:
            return result
        if left <= step:
            raise TimedOutError(f"{short(result['path'])} is still {result['state']} after {text.span(timeout or 0)}")
        if result["paused"] and result["state"] == "queued" and not said_paused:
            terminal.warn("crewd is paused; waiting for `crewctl resume`")
            said_paused = True


def _in_worktree(path: str) -> bool:
    """Whether the nearest `.git` at or above `path` is a linked worktree's."""
    while path != "/" and not os.path.lexists(f"{path}/.git"):
        path = os.path.dirname(path)
    return os.path.isfile(f"{path}/.git")


def _check(result: Waited) -> None:
    for file_and_reason in result["left_out"]:
        terminal.warn(f"left out: {file_and_reason}")
    if result["state"] == "failed":
        path = quoted(result["path"])
        hint = f"`crewctl logs {path}` has the output; once it is mended, run `crewctl prepare {path}`"
        raise CrewdError(f"preparation failed: {result['detail']}", hint)
    if result["state"] == "held":
        hint = f"read its code, then run `crewctl prepare {quoted(result['path'])}`"
        raise CrewdError(f"the worktree is held: {result['detail']}", hint)


def report(arguments: Namespace, result: Waited) -> None:
    """Raises unless the worktree can be used."""
    if arguments.json or result["state"] not in ("failed", "held"):
        detail = f" ({result['detail']})" if result["detail"] else ""
        terminal.report(arguments, result, f"{short(result['path'])}: {result['state']}{detail}")
    _check(result)
