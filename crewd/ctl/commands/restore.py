"""`restore`: bring a worktree back from the trash."""

from argparse import Namespace

from crewd.ctl import client, naming, terminal
from crewd.ctl.terminal import short


def restore(arguments: Namespace) -> None:
    given, entries = arguments.entry, client.call("trash")["entries"]
    path = naming.worktree(given)
    if all(given != entry["id"] and path != entry["path"] for entry in entries):
        path = naming.on_branch(given, entries) or path
    result = client.call("restore", path=path, id=given)
    on = f" on {result['branch']}" if result["branch"] else ""
    terminal.report(arguments, result, f"Restored {short(result['path'])}{on}.", "It is pinned until `crewctl unpin`.")
