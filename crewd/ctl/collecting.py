"""`force-gc`, the trash, and the holds on collection."""

import os
import sys
import time
from argparse import Namespace

from crewd.ctl import client, naming, terminal
from crewd.ctl.terminal import Json, short
from crewd.messages import text
from crewd.messages.errors import CrewdError

_DONE = {"collect": "Collected", "shelve": "Shelved", "strip": "Freed the dependencies of"}
_WOULD = {"collect": "Would collect", "shelve": "Would shelve", "strip": "Would free the dependencies of"}


def force_gc(arguments: Namespace) -> None:
    result = client.call(
        "gc",
        paths=[naming.worktree(path) for path in arguments.paths],
        dry_run=arguments.dry_run,
        ignore_activity=arguments.ignore_activity,
        from_hook=os.environ.get("CREWD_EVENT", "").startswith(("worktree_", "base_")),
    )
    terminal.report(arguments, result, *describe_sweep(result))


def describe_sweep(result: Json) -> list[str]:
    lines = []
    for tree in result["kept"]:
        reasons = (f"{reason['code']}: {reason['detail']}" for reason in tree["gc"]["reasons"])
        lines += [
            f"Kept {short(tree['path'])}",
            *(f"  {reason.replace('locked: locked', 'locked')}" for reason in reasons),
        ]
    for tree in result["collected"]:
        merge = tree["merge"]
        lines.append(f"{(_WOULD if result['dry_run'] else _DONE)[tree['done']]} {short(tree['path'])}")
        evidence = (
            f"{merge['method']} in {merge['commit'][:10]}"
            if merge["state"] == "merged"
            else f"{merge['state']} and idle"
        )
        lines.append(f"  {evidence}" + (f"; undo with `crewctl restore {tree['trash']}`" if tree["trash"] else ""))
    lines += (f"warning: {warning}" for warning in result["warnings"])
    done = "would go" if result["dry_run"] else "collected"
    return [*lines, f"{len(result['collected'])} {done}, {len(result['kept'])} kept."]


def _holds(entry: Json) -> str:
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


def _describe_trash(entries: list[Json]) -> list[str]:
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
    if entries and not arguments.yes and not arguments.json and sys.stdin.isatty():
        terminal.say(*_describe_trash(entries))
        print(f"Delete for good ({summary})? [y/N] ", end="", flush=True)
        if sys.stdin.readline().strip().lower() not in ("y", "yes"):
            raise CrewdError("nothing was deleted")
    result = client.call("empty_trash", ids=[entry["id"] for entry in entries])
    terminal.report(arguments, result, f"Deleted {summary}.")


def restore(arguments: Namespace) -> None:
    given, entries = arguments.entry, client.call("trash")["entries"]
    path = naming.worktree(given)
    if all(given != entry["id"] and path != entry["path"] for entry in entries):
        path = naming.on_branch(given, entries) or path
    result = client.call("restore", path=path, id=given)
    on = f" on {result['branch']}" if result["branch"] else ""
    terminal.report(arguments, result, f"Restored {short(result['path'])}{on}.", "It is pinned until `crewctl unpin`.")


def pin(arguments: Namespace) -> None:
    result = client.call("pin", path=naming.worktree(arguments.path), pinned=arguments.name == "pin")
    terminal.report(arguments, result, f"{'Pinned' if result['pinned'] else 'Unpinned'} {short(result['path'])}.")


def pause(arguments: Namespace) -> None:
    result = client.call("pause", paused=arguments.name == "pause")
    words = (
        "Paused: nothing is prepared, fetched or collected until `crewctl resume`." if result["paused"] else "Resumed."
    )
    terminal.report(arguments, result, words)
