"""`pin` and `unpin`."""

from argparse import Namespace

from crewd.ctl import client, naming, terminal
from crewd.ctl.terminal import short


def pin(arguments: Namespace) -> None:
    result = client.call("pin", path=naming.worktree(arguments.path), pinned=arguments.name == "pin")
    terminal.report(arguments, result, f"{'Pinned' if result['pinned'] else 'Unpinned'} {short(result['path'])}.")
