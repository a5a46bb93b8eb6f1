"""`wait`: block until a worktree's preparation has ended."""

import os
import signal
import sys
import time
from argparse import Namespace

from crewd.ctl import client, naming, terminal
from crewd.ctl.follow import Follower
from crewd.ctl.terminal import quoted, short
from crewd.files import paths
from crewd.messages import text
from crewd.messages.errors import CrewdError, TimedOutError
from crewd.wire import UNDER_WAY
from crewd.wire.replies import Waited

_FOREVER = 10**9


def until_ended(path: str, timeout: float | None, *, progress: bool) -> Waited:
    deadline = time.monotonic() + (_FOREVER if timeout is None else timeout)
    follower: Follower | None = None
    said_paused = False
    while True:
        left = max(0, deadline - time.monotonic())
        # An unborn worktree needs one long call; progress needs short ones.
        step = 0.1 if progress and os.path.lexists(f"{path}/.git" if not follower else path) else 6
        result = client.call("wait", path=path, timeout=min(left, step))
        waiting = result["state"] in UNDER_WAY
        if progress and (follower or result["state"] == "running"):
            follower = follower or Follower(paths.hook_log(result["path"]))
            for line in text.output_lines(follower.read(whole_lines=waiting)):
                print(f"  {line}", file=sys.stderr)
        if not waiting:
            return result
        if left <= step:
            raise TimedOutError(f"{short(result['path'])} is still {result['state']} after {text.span(timeout or 0)}")
        if result["paused"] and result["state"] == "queued" and not said_paused:
            terminal.warn("crewd is paused; waiting for `crewctl resume`")
            said_paused = True


def _check(result: Waited) -> None:
    path = quoted(result["path"])
    if result["state"] == "failed":
        raise CrewdError(
            f"preparation failed: {result['detail']}", f"see `crewctl logs {path}`; retry with `crewctl prepare`"
        )
    if result["state"] == "held":
        raise CrewdError(
            f"the worktree is held: {result['detail']}", f"read its code, then run `crewctl prepare {path}`"
        )


def finish(arguments: Namespace, result: Waited) -> None:
    if arguments.json or result["state"] not in ("failed", "held"):
        detail = f" ({result['detail']})" if result["detail"] else ""
        terminal.report(arguments, result, f"{short(result['path'])}: {result['state']}{detail}")
    _check(result)


def wait(arguments: Namespace) -> int:
    path, progress = naming.worktree(arguments.path), sys.stderr.isatty() and not arguments.json
    if not arguments.then:
        finish(arguments, until_ended(path, arguments.timeout, progress=progress))
        return 0
    try:
        _check(until_ended(path, arguments.timeout, progress=progress))
    except TimedOutError:
        raise
    except CrewdError as error:
        terminal.warn(f"warning: {error}")
    sys.stderr.flush()
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    try:
        os.execvp(arguments.then[0], arguments.then)
    except OSError as error:
        terminal.warn(f"cannot run {arguments.then[0]}: {error.strerror}")
        return 127
