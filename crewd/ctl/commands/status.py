"""`status`: every worktree, and what happens to it next."""

from __future__ import annotations

import json
import os
import sys
import time

from crewd.ctl import client, naming, terminal
from crewd.ctl.views.status import page
from crewd.messages.errors import NoDaemonError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from argparse import Namespace

    from crewd.wire.replies import Status


def status(arguments: Namespace) -> None:
    path = naming.worktree(arguments.path) if arguments.path else None
    snapshot = client.call("status", path=path, refresh=arguments.refresh)
    if arguments.watch and not arguments.json and _is_interactive():
        from crewd.ctl.watch.app import Watch

        Watch(snapshot, path, refresh=arguments.refresh).run()
    elif arguments.watch:
        _print_each_change(arguments, path, snapshot)
    elif arguments.json:
        print(json.dumps(snapshot))
    else:
        terminal.show(page(snapshot, terminal.width()))


def _is_interactive() -> bool:
    return os.isatty(0) and os.isatty(1) and os.environ.get("TERM") != "dumb"


def _print_each_change(arguments: Namespace, path: str | None, snapshot: Status) -> None:
    shown: list[str] = []
    while True:
        lines = (
            [json.dumps(snapshot)] if arguments.json else [*map(terminal.plain, page(snapshot, terminal.width())), ""]
        )
        if lines != shown:
            terminal.say(*lines)
            sys.stdout.flush()
            shown = lines
        time.sleep(1)
        try:
            snapshot = client.call("status", path=path, refresh=arguments.refresh)
        except NoDaemonError as error:
            snapshot["warnings"] = [f"{error.cause}; this is its last report"]
