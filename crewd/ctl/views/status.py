"""The page that `status` prints."""

from __future__ import annotations

from collections import Counter

from crewd.ctl import terminal
from crewd.ctl.terminal import Line, Span, cells, fit, short
from crewd.ctl.views import worktree
from crewd.messages import text

TYPE_CHECKING = False
if TYPE_CHECKING:
    from crewd.wire.replies import Repo, Status, Worktree

_MIDDLE = f" {'PREPARE':<8}{'MERGE':<8}{'SIZE':>7}{'IDLE':>5}  "
_NOTES_WANT = 26


def page(status: Status, width: int) -> list[Line]:
    width = max(60, width)
    names = worktree.names(status["worktrees"])
    longest = max((cells(text.printable(name)) for name in names.values()), default=0)
    name_room = max(10, min(longest, width - 2 - len(_MIDDLE) - _NOTES_WANT))
    notes_room = width - 2 - name_room - len(_MIDDLE)
    by_repo: dict[str, list[Worktree]] = {}
    for tree in status["worktrees"]:
        by_repo.setdefault(tree["repo"], []).append(tree)

    lines: list[Line] = []
    for repo in status["repos"]:
        trees = by_repo.get(repo["path"], [])
        lines += _heading(repo, width)
        lines.append([(f"  {'BRANCH':<{name_room}}{_MIDDLE}NEXT" if trees else "  no worktrees", "dim")])
        labels = {tree["path"]: worktree.fitted(names[tree["path"]], name_room) for tree in trees}
        uses = Counter(labels.values())
        for tree in trees:
            label = labels[tree["path"]]
            if uses[label] > 1 and "…" in label:  # cut short, it would look like another
                lines.append([(f"  {fit(names[tree['path']], width - 2, keep_end=width // 2).rstrip()}", "")])
                label = " " * name_room
            first, *more = _packed(worktree.notes(tree, repo["auto"]), notes_room)
            lines.append(_columns(tree, label) + first)
            lines += [[(" " * (width - notes_room), ""), *line] for line in more]
        lines.append([])
    if not status["repos"]:
        lines += [[("No repos yet. `crewctl setup` finds them, and `crewctl add PATH` adds one.", "")], []]
    for warning in status["warnings"]:
        lines += _wrapped(f"warning: {warning}", "yellow", width)
    for hint in _hints(status["worktrees"], names):
        lines += _wrapped(hint, "", width)
    return lines + _wrapped(counts(status), "bold", width) + _wrapped(disk(status), "", width)


def _heading(repo: Repo, width: int) -> list[Line]:
    facts, spares = [repo["base"] or "cannot be read"], repo["spares"]
    if repo["discovered"]:
        facts.append("discovered")
    if repo["size"]:
        facts.append(text.size(repo["size"]))
    if spares:
        held = f" ({text.size(spares['size'])})" if spares["size"] else ""
        facts.append(f"{spares['ready']} of {text.count(spares['wanted'], 'spare')} ready{held}")
    about = fit(f"  {', '.join(facts)}", width - 16).rstrip()
    room = width - cells(about)
    lines = [[(fit(short(repo["path"]), room, keep_end=room - 1).rstrip(), "bold"), (about, "dim")]]
    if spares and spares["detail"]:
        lines += [[("  ", ""), *line] for line in _wrapped(f"no spare: {spares['detail']}", "yellow", width - 2)]
    return lines


def _columns(tree: Worktree, label: str) -> Line:
    prepare, prepare_style = worktree.preparation(tree)
    merge, merge_style = worktree.merge(tree)
    return [
        (f"  {label} ", ""),
        (f"{prepare:<8}", prepare_style),
        (f"{merge:<8}", merge_style),
        (f"{worktree.size(tree['size']):>7}{worktree.idle(tree):>5}  ", ""),
    ]


def _packed(notes: list[Span], room: int) -> list[Line]:
    """As many notes on each line as fit."""
    lines: list[Line] = []
    used = room
    for words, style in notes:
        words = fit(words, room).rstrip()
        if used + 2 + cells(words) <= room:
            lines[-1] += [(", ", "dim"), (words, style)]
            used += 2 + cells(words)
        else:
            lines.append([(words, style)])
            used = cells(words)
    return lines


def _wrapped(words: str, style: str, width: int) -> list[Line]:
    return [[(line, style)] for line in terminal.wrapped(words, indent=2, room=width)]


def _hints(trees: list[Worktree], names: dict[str, str]) -> list[str]:
    """One for each state that needs the user, with a command that works as it stands."""
    hints = {}
    for tree in trees:
        state = worktree.preparation(tree)[0]
        if state in ("failed", "held", "stale") and state not in hints:
            changed = f" ({text.some(tree['prepare']['stale'])} changed)" if state == "stale" else ""
            verb = "failed" if state == "failed" else f"is {state}"
            hints[state] = f"{names[tree['path']]} {verb}{changed}: {worktree.advice(tree)}"
    return list(hints.values())


def counts(status: Status) -> str:
    trees = status["worktrees"]
    merged = sum(tree["merge"]["state"] == "merged" for tree in trees)
    going = sum(tree["gc"]["action"] in ("collect", "shelve") for tree in trees)
    paused = " Paused until `crewctl resume`." if status["paused"] else ""
    return f"{text.count(len(trees), 'worktree')}, {merged} merged, {going} to collect.{paused}"


def disk(status: Status) -> str:
    parts = [f"Worktrees: {text.size(sum(repo['size'] for repo in status['repos']))}"]
    if any(tree["size"] is None for tree in status["worktrees"]):
        parts[0] += " so far"
    if spares := sum(repo["spares"]["size"] for repo in status["repos"] if repo["spares"]):
        parts.append(f"Spares: {text.size(spares)}")
    trash = status["trash"]
    parts.append(f"Trash: {trash['entries']} ({text.size(trash['size'])})" if trash["entries"] else "Trash: empty")
    if status["freed"]:
        parts.append(f"Freed: {text.size(status['freed'])}")
    return ". ".join(parts) + "."
