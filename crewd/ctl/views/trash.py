"""Trash entries, and restores, in words."""

import time
from collections.abc import Sequence

from crewd.ctl import terminal
from crewd.messages import text
from crewd.wire.replies import Restored, TrashEntry


def size(entry: TrashEntry) -> str:
    return text.size(entry["holds"]["size"]) if entry["holds"] else "-"


def age(entry: TrashEntry) -> str:
    return text.span(time.time() - entry["removed_at"])


def total(entries: Sequence[TrashEntry]) -> str:
    measured = [entry["holds"]["size"] for entry in entries if entry["holds"]]
    so_far = " so far" if len(measured) < len(entries) else ""
    return f"{text.count(len(entries), 'worktree')}, {text.size(sum(measured))}{so_far}"


def _unique(entry: TrashEntry) -> list[str]:
    holds, parts = entry["holds"], []
    if entry["uncommitted"]:
        parts.append(text.count(entry["uncommitted"], "uncommitted file"))
    if holds and holds["unique_files"]:
        names = ", ".join(holds["unique"][:5]) + (", …" if holds["unique_files"] > 5 else "")
        in_all = " in all" if parts else ""  # the uncommitted files are among them
        parts.append(f"{text.count(holds['unique_files'], 'file')}{in_all} found nowhere else ({names})")
    if commits := holds["unique_commits"] if holds else entry["unique_commits"]:
        parts.append(f"{text.count(commits, 'commit')} that never landed")
    return parts


def holdings(entry: TrashEntry) -> str:
    """What deleting it would lose, and how long it stays."""
    branch_kept = entry["branch_kept"] and entry["branch"]
    unique = _unique(entry)
    parts = [", ".join(unique), "kept until emptied"] if unique else []
    if branch_kept:
        parts.append(f"the branch {entry['branch']} is kept")
    if not entry["holds"]:
        parts.append("its files are still being sorted")
    elif not unique:
        parts.append("nothing else is unique" if branch_kept else "nothing unique")
        left = (entry["expires_at"] or 0) - time.time()
        parts.append(f"expires in {text.span(left)}" if left >= 1 else "due to expire")
    return "; ".join(parts)


def restored(result: Restored) -> list[str]:
    where = terminal.short(result["path"]) + (f" on {result['branch']}" if result["branch"] else "")
    lines = [f"Only part of {where} came back. Missing:" if result["missing"] else f"Restored {where}."]
    for sentence in result["missing"]:
        lines += terminal.paragraph(sentence, "  ", 4)
    return lines + terminal.paragraph(f"It is pinned until `crewctl unpin {terminal.quoted(result['path'])}`.")
