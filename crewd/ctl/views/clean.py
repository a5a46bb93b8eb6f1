"""The plan that `clean` shows, and its outcome."""

from collections.abc import Sequence

from crewd.ctl import table, terminal
from crewd.ctl.views import worktree
from crewd.messages import text
from crewd.wire.replies import Candidate, Clean, Group, Retired, Worktree

_GROUPS: dict[Group, tuple[str, str]] = {
    "merged": ("Merged", "the branches go too"),
    "empty": ("Empty", "the branches go too"),
    "pushed": ("Pushed, not merged", "the branches stay"),
    "unpushed": ("With unpushed commits", "the commits are kept"),
    "uncommitted": ("With uncommitted work", "the trash keeps it until emptied"),
}
_IDS_THAT_FIT = 5


def total(trees: Sequence[Candidate | Worktree]) -> str:
    return f"{text.count(len(trees), 'worktree')}, {text.size(sum(tree['size'] or 0 for tree in trees))}"


def plan(result: Clean, older_than: float) -> list[str]:
    """What stays comes first, so that what goes is next to the question."""
    lines = []
    staying = {
        f"Staying, used in the last {text.span(older_than)}": [tree for tree in result["kept"] if not _guards(tree)],
        "Staying, for these reasons": [tree for tree in result["kept"] if _guards(tree)],
    }
    for title, trees in staying.items():
        if trees:
            lines += [f"{title}: {total(trees)}", *_table(list(map(_kept, trees))), ""]
    for group, (title, fate) in _GROUPS.items():
        if going := [tree for tree in result["worktrees"] if tree["group"] == group]:
            lines += [*terminal.paragraph(f"{title}: {total(going)}; {fate}"), *_table(list(map(_going, going))), ""]
    for warning in result["warnings"]:
        lines += terminal.paragraph(f"warning: {warning}", indent=2)
    return lines


def _table(rows: list[list[str]]) -> list[str]:
    return table.lines(("SIZE", "IDLE", "WORKTREE"), rows, indent=2)


def _guards(tree: Worktree) -> list[str]:
    return [worktree.reason(reason) for reason in tree["gc"]["reasons"] if reason["code"] != "recent"]


def _kept(tree: Worktree) -> list[str]:
    return [worktree.size(tree["size"]), worktree.idle(tree), terminal.short(tree["path"]), *_guards(tree)]


def _going(tree: Candidate) -> list[str]:
    work = f" ({', '.join(worktree.work(tree))})" if worktree.work(tree) else ""
    return [text.size(tree["size"]), worktree.idle(tree), terminal.short(tree["path"]) + work]


def outcome(cleared: list[Retired], size: int, kept: list[Retired]) -> list[str]:
    lines = [line for tree in kept for line in worktree.kept(tree)]
    if not cleared:
        return [*lines, "Nothing was cleared."]
    freed = f"Cleared {text.count(len(cleared), 'worktree')}. {text.size(size)} is being freed"
    undo = "To undo, run `crewctl restore PATH...`; `crewctl trash` lists them."
    if len(cleared) <= _IDS_THAT_FIT:
        undo = f"To undo, run `crewctl restore {' '.join(tree['trash'] for tree in cleared if tree['trash'])}`."
    return lines + terminal.paragraph(f"{freed}, less what the trash keeps for the undo.") + terminal.paragraph(undo)
