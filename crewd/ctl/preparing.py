"""`wait`, `prepare` and `task`."""

import os
import signal
import sys
import time
from argparse import Namespace

from crewd.ctl import client, naming, terminal
from crewd.ctl.follow import Follower
from crewd.ctl.terminal import Json, quoted, short
from crewd.files import documents, paths
from crewd.messages import text
from crewd.messages.errors import CrewdError, TimedOutError, UsageError
from crewd.wire import UNDER_WAY

SKIP_LABEL = "groundcrew-skip-prepare"
_FOREVER = 10**9


def _await(path: str, timeout: float | None, *, progress: bool) -> Json:
    deadline = time.monotonic() + (_FOREVER if timeout is None else timeout)
    follower: Follower | None = None
    said_paused = False
    while True:
        left = max(0, deadline - time.monotonic())
        # An unborn worktree needs one long call; progress needs short ones.
        step = 0.1 if progress and os.path.lexists(f"{path}/.git" if not follower else path) else 6
        result: Json = client.call("wait", path=path, timeout=min(left, step))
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


def _check(result: Json) -> None:
    path = quoted(result["path"])
    if result["state"] == "failed":
        raise CrewdError(
            f"preparation failed: {result['detail']}", f"see `crewctl logs {path}`; retry with `crewctl prepare`"
        )
    if result["state"] == "held":
        raise CrewdError(
            f"the worktree is held: {result['detail']}", f"read its code, then run `crewctl prepare {path}`"
        )


def _finish(arguments: Namespace, result: Json) -> None:
    if arguments.json or result["state"] not in ("failed", "held"):
        detail = f" ({result['detail']})" if result["detail"] else ""
        terminal.report(arguments, result, f"{short(result['path'])}: {result['state']}{detail}")
    _check(result)


def wait(arguments: Namespace) -> int:
    path, progress = naming.worktree(arguments.path), sys.stderr.isatty() and not arguments.json
    if not arguments.then:
        _finish(arguments, _await(path, arguments.timeout, progress=progress))
        return 0
    try:
        _check(_await(path, arguments.timeout, progress=progress))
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


def prepare(arguments: Namespace) -> None:
    if not arguments.dry_run:
        path = client.call("prepare", path=naming.worktree(arguments.path))["path"]
        _finish(arguments, _await(path, None, progress=sys.stderr.isatty() and not arguments.json))
        return
    plan = client.call("plan", path=naming.worktree(arguments.path))
    lines = [short(plan["workdir"])]
    lines += ["  held: it has someone else's commits, so this happens only on `crewctl prepare`"] * plan["held"]
    lines += (f"  copy  {file['path']}{' (already there, so left alone)' * file['present']}" for file in plan["files"])
    lines += (
        f"  run   {step['command']}  [layer: {step['layer']}, runner: {step['runner']}]" for step in plan["commands"]
    )
    if not plan["commands"]:
        lines.append(f"  {plan['skipped'] or 'no hook is set, so nothing runs'}")
    terminal.report(arguments, plan, *lines)


def task(arguments: Namespace) -> None:
    if not arguments.label and not arguments.file:
        raise UsageError("the task has no policy", "give --label or --from")
    skip = SKIP_LABEL in arguments.label or (bool(arguments.file) and _opts_out(_issue(arguments.file)))
    branch = arguments.branch.removeprefix("refs/heads/")
    result = client.call("task", path=naming.absolute(arguments.repo), branch=branch, skip=skip)
    terminal.report(arguments, result, f"{branch}: {'prepareWorktree skipped' if skip else 'prepared as usual'}")


def _issue(file: str) -> Json:
    source = "the issue on stdin" if file == "-" else file
    with sys.stdin.buffer if file == "-" else open(file, "rb") as stream:
        content = stream.read(documents.MAX_BYTES + 1)
    if len(content) > documents.MAX_BYTES:
        raise UsageError(f"{source} is larger than the limit of {text.size(documents.MAX_BYTES)}")
    issue = documents.parse_json(content, source)
    for wrapper in "data", "issue":  # Linear's API and webhooks wrap it
        issue = (
            issue[wrapper]
            if isinstance(issue, dict) and isinstance(issue.get(wrapper), dict) and "id" not in issue
            else issue
        )
    if not isinstance(issue, dict):
        raise UsageError(f"{source} must be one JSON object")
    if issue.get("worktreePreparation") not in (None, "skip"):
        raise UsageError(f'{source}: worktreePreparation can only be "skip"')
    return issue


def _opts_out(issue: Json) -> bool:
    labels = issue.get("labels")
    labels = labels.get("nodes") if isinstance(labels, dict) else labels
    names = (
        [label.get("name") if isinstance(label, dict) else label for label in labels]
        if isinstance(labels, list)
        else []
    )
    return issue.get("worktreePreparation") == "skip" or SKIP_LABEL in names
