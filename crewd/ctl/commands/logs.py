"""`logs`. It reads the files itself, so it works with the daemon down and a slow reader holds nobody up."""

import contextlib
import glob
import json
import os
import sys
import time
from argparse import Namespace
from pathlib import Path
from typing import Any

from crewd.ctl import naming, terminal
from crewd.ctl.follow import Follower
from crewd.files import paths
from crewd.messages import text
from crewd.store import log

Entry = dict[str, Any]
"""An event, whose fields depend on its message, or a line of a hook's output."""


def _subject(given: str) -> str:
    """The checkout that holds the path; the path itself once its worktree has gone."""
    path = folder = paths.real(given)
    while os.path.isdir(folder) and folder != "/" and not os.path.lexists(f"{folder}/.git"):
        folder = os.path.dirname(folder)
    return path if folder == "/" or os.path.exists(paths.hook_log(path)) else folder


def _entries(content: bytes, subject: str | None) -> list[Entry]:
    entries = []
    needle = json.dumps(subject)[1:-1].encode() if subject else b""
    for line in content.splitlines():
        with contextlib.suppress(ValueError, KeyError, TypeError):  # a full disk can cut a line short
            if needle in line and (entry := json.loads(line))["time"] and entry["message"]:
                about = [entry.get("repo") or "", entry.get("worktree") or ""]
                if subject is None or any(paths.within(path, subject) for path in about):
                    entries.append(entry)
    return entries


def _last(items: list[Entry], number: int) -> list[Entry]:
    return items[max(0, len(items) - number) :]


def _describe(event: Entry) -> list[str]:
    """One line in a pipe, where it may be searched. On a terminal, a brief time and then lines that fit."""
    if not terminal.columns():
        return [log.describe(event)]
    when = time.localtime(event["time"])
    stamp = time.strftime("%H:%M:%S  " if when[:3] == time.localtime()[:3] else "%b %d %H:%M  ", when)
    level = "" if event.get("level", "info") == "info" else f"{event['level']}: "
    subject = terminal.short(event.get("worktree") or event.get("repo") or "")
    shown = ("time", "level", "message", "worktree", "repo")
    fields = [f"{key}={value}" for key, value in event.items() if key not in shown and value]
    return terminal.wrapped(" ".join([level + event["message"], subject, *fields]), stamp, indent=4)


def logs(arguments: Namespace) -> None:
    subject = _subject(naming.worktree(arguments.path)) if arguments.path else None
    events = Follower(paths.event_log())
    hook = Follower(paths.hook_log(subject)) if subject else None

    def hook_output(*, whole_lines: bool) -> list[Entry]:
        lines = text.output_lines(hook.read(whole_lines=whole_lines)) if hook else []
        return [{"worktree": subject, "output": line} for line in lines]

    def show(entries: list[Entry]) -> None:
        for entry in entries:
            terminal.report(arguments, entry, *(_describe(entry) if "time" in entry else [entry["output"]]))
        sys.stdout.flush()

    past = _entries(events.read(), subject)
    for older in sorted(glob.glob(f"{glob.escape(paths.event_log())}.[0-9]")):
        if len(past) < arguments.lines:
            with contextlib.suppress(FileNotFoundError):
                past = _entries(Path(older).read_bytes(), subject) + past
    output = hook_output(whole_lines=arguments.follow)
    show(_last(past, arguments.lines) + _last(output, arguments.lines))
    if not (past or output or arguments.follow):
        terminal.warn(f"nothing has been logged{f' for {subject}' if subject else ''}")
    while arguments.follow:
        time.sleep(0.1)
        show(hook_output(whole_lines=True) + _entries(events.read(), subject))
