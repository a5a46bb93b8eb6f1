"""`trash`: list its entries, or delete them for good."""

import time
from argparse import Namespace

from crewd.ctl import client, confirm, naming, terminal
from crewd.ctl.terminal import short
from crewd.messages import text
from crewd.messages.errors import CrewdError
from crewd.wire.replies import TrashEntry


def _holds(entry: TrashEntry) -> str:
    holds = entry["holds"]
    if holds is None:
        return "still being slimmed"
    parts = []
    if holds["unique_files"]:
        names = ", ".join(holds["unique"][:5]) + ", …" * (holds["unique_files"] > 5)
        parts.append(f"{text.count(holds['unique_files'], 'file')} found nowhere else ({names})")
    if holds["unique_commits"]:
        parts.append("commits that never landed")
    if parts:
        return f"{' and '.join(parts)}; kept until emptied"
    return f"nothing unique; expires in {text.span((entry['expires_at'] or 0) - time.time())}"


def _describe_trash(entries: list[TrashEntry]) -> list[str]:
    lines = []
    for entry in entries:
        size = text.size(entry["holds"]["size"]) if entry["holds"] else "…"
        lines.append(
            f"{entry['id']}  {size:>7}  {text.span(time.time() - entry['removed_at']):>4} ago  {short(entry['path'])}"
        )
        lines.append(f"          {_holds(entry)}")
    return lines


def trash(arguments: Namespace) -> None:
    entries = client.call("trash")["entries"]
    for name in arguments.entries:
        if not any(name == entry["id"] or naming.absolute(name) == entry["path"] for entry in entries):
            raise CrewdError(f"nothing in the trash is called {name}", "`crewctl trash` lists what is there")
    if names := {*arguments.entries, *map(naming.absolute, arguments.entries)}:
        entries = [entry for entry in entries if entry["id"] in names or entry["path"] in names]
    total = text.size(sum(entry["holds"]["size"] for entry in entries if entry["holds"]))
    summary = f"{text.count(len(entries), 'worktree')}, {total}"
    if arguments.action == "list":
        last = f"{summary}. `crewctl restore ID` brings one back." if entries else "The trash is empty."
        terminal.report(arguments, {"entries": entries}, *_describe_trash(entries), last)
        return
    if entries and not arguments.yes and not arguments.json:
        terminal.say(*_describe_trash(entries))
    if entries:
        confirm.require(f"Delete for good ({summary})?", yes=arguments.yes)
    result = client.call("empty_trash", ids=[entry["id"] for entry in entries])
    terminal.report(arguments, result, f"Deleted {summary}.")
