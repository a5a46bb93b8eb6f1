"""What the live view lists: worktrees or trash entries, filtered and sorted."""

import os
from collections.abc import Callable, Sequence
from typing import NamedTuple

from crewd.ctl.terminal import Line, short
from crewd.ctl.views import trash, worktree
from crewd.messages import text
from crewd.wire.replies import Status, TrashEntry


class Row(NamedTuple):
    key: str
    """A worktree's path, or a trash entry's id."""
    name: str
    path: str
    size: int
    since: float
    state: str
    cells: list[Line]
    """Those after the name."""
    details: list[str]


WORKTREE_COLUMNS = {"PREPARE": 7, "MERGE": 8, "SIZE": 6, "IDLE": 4, "NEXT": 0}
TRASH_COLUMNS = {"ID": 8, "SIZE": 6, "AGE": 4, "HOLDS": 0}
"""With their widths. The last shares what is left with the name."""

ORDERS: dict[str, Callable[[Row], tuple[float, str]]] = {
    "repo": lambda row: (0, row.path),
    "size": lambda row: (-row.size, row.path),
    "idle": lambda row: (row.since, row.path),
    "state": lambda row: (0, row.state + row.path),
    "name": lambda row: (0, row.name),
}


def of_worktrees(status: Status) -> list[Row]:
    names = worktree.names(status["worktrees"])
    auto = {repo["path"]: repo["auto"] for repo in status["repos"]}
    rows = []
    for tree in status["worktrees"]:
        name = names[tree["path"]]
        if len(auto) > 1:
            name = f"{os.path.basename(tree['repo'])}: {name}"
        notes = [span for note in worktree.notes(tree, auto[tree["repo"]]) for span in ((", ", "dim"), note)][1:]
        figures = [[(f"{worktree.size(tree['size']):>6}", "")], [(f"{worktree.idle(tree):>4}", "")]]
        cells = [[worktree.preparation(tree)], [worktree.merge(tree)], *figures, notes]
        details = [f"{names[tree['path']]} in {short(tree['path'])}", *map(worktree.reason, tree["gc"]["reasons"])]
        state = tree["merge"]["state"]
        rows.append(Row(tree["path"], name, tree["path"], tree["size"] or 0, tree["active_at"], state, cells, details))
    return rows


def of_trash(entries: Sequence[TrashEntry]) -> list[Row]:
    rows = []
    for entry in entries:
        name, holdings = entry["branch"] or os.path.basename(entry["path"]), trash.holdings(entry)
        cells = [
            [(words, "")] for words in (entry["id"], f"{trash.size(entry):>6}", f"{trash.age(entry):>4}", holdings)
        ]
        size = entry["holds"]["size"] if entry["holds"] else 0
        details = [short(entry["path"]), holdings]
        rows.append(Row(entry["id"], name, entry["path"], size, entry["removed_at"], entry["action"], cells, details))
    return rows


def chosen(rows: list[Row], words: str, order: str) -> list[Row]:
    """Those in which each word starts a word of the row, or is part of its name or path."""
    wanted = words.casefold().split()

    def matches(row: Row) -> bool:
        names = text.printable(f"{row.name} {short(row.path)}").casefold()
        # From a word's start, so that "merged" does not find "unmerged".
        rest = " " + " ".join(words.strip() for cell in row.cells for words, _ in cell).casefold()
        return all(word in names or f" {word}" in rest for word in wanted)

    return sorted(filter(matches, rows) if wanted else rows, key=ORDERS[order])
