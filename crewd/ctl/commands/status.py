"""`status`: every worktree, and what happens to it next."""

import json
import os
import shutil
import sys
import textwrap
import time
from argparse import Namespace

from crewd.ctl import client, naming, terminal
from crewd.ctl.terminal import Line, Span, fit, short
from crewd.messages import text
from crewd.messages.errors import NoDaemonError
from crewd.wire.replies import Status, Worktree

_COLOURS = {
    **dict.fromkeys(("ready", "merged"), "green"),
    **dict.fromkeys(("queued", "running"), "cyan"),
    **dict.fromkeys(("held", "unknown"), "yellow"),
    **dict.fromkeys(("adopted", "skipped", "empty"), "dim"),
    "failed": "red",
}
_VERBS = {"collect": "collects", "shelve": "shelves", "strip": "frees deps"}
_BRIEFLY = {"unmanaged": "outside the roots", "pinned": "pinned", "paused": "paused", "preparing": "hook running"}
_ERRANDS = {"failed": "see `crewctl logs`", "held": "needs `crewctl prepare`", "running": "being prepared"}
_FIXED_COLUMNS = 2 + 1 + 9 + 10 + 5 + 1


def what_next(tree: Worktree, auto: bool) -> Span:
    gc = tree["gc"]
    if gc["action"]:
        left = (gc["due"] or 0) - time.time()
        if not auto:
            return f"force-gc takes it{f' in {text.span(left)}' if left > 0 else ''}", "green"
        return f"{_VERBS[gc['action']]} {f'in {text.span(left)}' if left > 0 else 'now'}", "green"
    codes = {reason["code"]: reason["detail"] for reason in gc["reasons"] if reason["code"] != "recent"}
    if tree["merge"]["state"] != "merged" and (errand := _ERRANDS.get(tree["prepare"]["state"])):
        return errand, _COLOURS[tree["prepare"]["state"]]
    for code in sorted(codes, key=lambda code: (code != "unmanaged", code in ("unmerged", "empty"))):
        if code in ("unmerged", "empty"):
            return "waits for a merge" if code == "unmerged" else "waits for a commit", "dim"
        detail = _BRIEFLY.get(code) or codes[code].partition(": ")[0]
        return f"kept: {detail}", "dim" if code in _BRIEFLY else "yellow"
    return "", ""


def name_of(tree: Worktree) -> str:
    return str(tree["branch"] or f"({os.path.basename(tree['path'])}, detached)")


def table(snapshot: Status, width: int) -> list[Line]:
    trees = snapshot["worktrees"]
    longest = max((len(text.printable(name_of(tree))) for tree in trees), default=0)
    names = max(8, min(longest + 1, width - _FIXED_COLUMNS - 28))
    rest = max(10, width - _FIXED_COLUMNS - names)
    by_repo: dict[str, list[Worktree]] = {}
    for tree in trees:
        by_repo.setdefault(tree["repo"], []).append(tree)
    lines: list[Line] = []
    for repo in snapshot["repos"]:
        notes = [repo["base"] or "cannot be read"]
        if spares := repo["spares"]:
            notes.append(f"{spares['ready']} of {text.count(spares['wanted'], 'spare')} ready")
        note = fit(f"  {', '.join(notes)}", width // 2).rstrip()
        path, room = short(repo["path"]), width - len(note)
        lines.append(
            [(fit(path if len(path) <= room else f"…{path[1 - room :]}", room).rstrip(), "bold"), (note, "dim")]
        )
        if spares and spares["detail"]:
            lines += _wrapped(f"  no spare: {spares['detail']}", width)
        header = f"  {'BRANCH':<{names}} {'PREPARE':<9}{'MERGE':<10}{'IDLE':<5} NEXT"
        lines.append([(header if repo["path"] in by_repo else "  no worktrees", "dim")])
        for tree in by_repo.get(repo["path"], []):
            prepare, merge = tree["prepare"]["state"], tree["merge"]["state"]
            words, style = what_next(tree, repo["auto"])
            lines.append(
                [
                    (f"  {fit(name_of(tree), names)} ", ""),
                    (fit(prepare if tree["managed"] else "-", 9), _COLOURS[prepare]),
                    (fit(merge, 10), _COLOURS.get(merge, "")),
                    (f"{text.span(time.time() - tree['active_at']):>4}  ", ""),
                    (fit(words, rest).rstrip(), style),
                ]
            )
        lines.append([])
    if not snapshot["repos"]:
        lines += [[("No repos yet. Add one with `crewctl add PATH`.", "")], []]
    for warning in snapshot["warnings"]:
        lines += _wrapped(f"warning: {warning}", width)
    return [*lines, _summary(snapshot)]


def _wrapped(words: str, width: int) -> list[Line]:
    lines = textwrap.wrap(
        text.printable(words), width, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False
    )
    return [[(line, "yellow")] for line in lines]


def _summary(snapshot: Status) -> Line:
    trees, trash = snapshot["worktrees"], snapshot["trash"]
    merged = sum(tree["merge"]["state"] == "merged" for tree in trees)
    going = sum(tree["gc"]["action"] in ("collect", "shelve") for tree in trees)
    held = f"{trash['entries']} ({text.size(trash['size'])})" if trash["entries"] else "empty"
    words = f"{text.count(len(trees), 'worktree')}, {merged} merged, {going} to collect. Trash: {held}."
    return [(words, "bold"), (" Paused." if snapshot["paused"] else "", "bold yellow")]


def _width() -> int:
    return max(60, shutil.get_terminal_size().columns) if sys.stdout.isatty() else 80


def status(arguments: Namespace) -> None:
    path = naming.worktree(arguments.path) if arguments.path else None
    snapshot = client.call("status", path=path, refresh=arguments.refresh)
    if arguments.watch:
        _watch(arguments, path, snapshot)
    elif arguments.json:
        print(json.dumps(snapshot))
    else:
        terminal.show(table(snapshot, _width()))


def _watch(arguments: Namespace, path: str | None, snapshot: Status) -> None:
    def poll() -> Status:
        time.sleep(1)
        try:
            return client.call("status", path=path, refresh=arguments.refresh)
        except NoDaemonError as error:
            return snapshot | {"warnings": [f"{error.cause}; this is its last report"]}

    if terminal.is_fancy() and not arguments.json:
        from rich.live import Live

        with Live(auto_refresh=False) as live:
            while True:
                live.update(terminal.styled(table(snapshot, _width())), refresh=True)
                snapshot = poll()
    shown = None
    while True:
        current = (
            json.dumps(snapshot) if arguments.json else "\n".join(map(terminal.plain, table(snapshot, _width()))) + "\n"
        )
        if current != shown:
            print(current, flush=True)
        shown, snapshot = current, poll()
