"""`trash`: list its entries, or delete them for good."""

from argparse import Namespace

from crewd.ctl import client, confirm, naming, table, terminal
from crewd.ctl.views import trash as view
from crewd.messages.errors import CrewdError
from crewd.wire.replies import TrashEntry


def trash(arguments: Namespace) -> None:
    entries = client.call("trash")["entries"]
    if arguments.entries:
        entries = _chosen(arguments.entries, entries)
    if arguments.action == "empty":
        _empty(arguments, entries)
    elif arguments.json or not entries:
        terminal.report(arguments, {"entries": entries}, "The trash is empty.")
    else:
        terminal.say(*_table(entries), f"{view.total(entries)}. `crewctl restore ID` brings one back.")


def _chosen(names: list[str], entries: list[TrashEntry]) -> list[TrashEntry]:
    chosen: dict[str, TrashEntry] = {}
    for name in names:
        found = naming.trash_entries(name, entries)
        if not found:
            raise CrewdError(f"nothing in the trash is called {name}", "`crewctl trash` lists what is there")
        chosen |= {entry["id"]: entry for entry in found}
    return list(chosen.values())


def _table(entries: list[TrashEntry]) -> list[str]:
    rows = [
        [entry["id"], view.size(entry), view.age(entry), terminal.short(entry["path"]), view.holdings(entry)]
        for entry in entries
    ]
    return table.lines(("ID", "SIZE", "AGE", "WORKTREE"), rows)


def _empty(arguments: Namespace, entries: list[TrashEntry]) -> None:
    if entries and not arguments.json:
        terminal.say(*_table(entries))
    if entries:
        confirm.require(f"Delete for good ({view.total(entries)})?", yes=arguments.yes)
    elif not arguments.yes:
        confirm.require_terminal()
    result = client.call("empty_trash", ids=[entry["id"] for entry in entries])
    ids = set(result["emptied"])
    emptied = [entry for entry in entries if entry["id"] in ids]
    terminal.report(arguments, result, f"Deleted {view.total(emptied)}." if entries else "The trash is empty.")
