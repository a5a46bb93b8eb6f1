"""The plan that `clean` shows, and its outcome."""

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


def total(trees: list[Candidate]) -> str:
    return f"{text.count(len(trees), 'worktree')}, {text.size(sum(tree['size'] for tree in trees))}"


def plan(result: Clean) -> list[str]:
    """What stays comes first, so that what goes is next to the question."""
    lines = []
    if result["kept"]:
        staying = sorted(result["kept"], key=lambda tree: -(tree["size"] or 0))
        lines += [f"Staying: {text.count(len(staying), 'worktree')}", *_table([_kept(tree) for tree in staying]), ""]
    for group, (title, fate) in _GROUPS.items():
        trees = sorted((tree for tree in result["worktrees"] if tree["group"] == group), key=lambda t: -t["size"])
        if trees:
            lines += [*terminal.paragraph(f"{title}: {total(trees)}; {fate}"), *_table(list(map(_going, trees))), ""]
    for warning in result["warnings"]:
        lines += terminal.paragraph(f"warning: {warning}", indent=2)
    return lines


def _table(rows: list[list[str | list[str]]]) -> list[str]:
    return table.lines(("SIZE", "IDLE", "WORKTREE"), rows, indent=2)


def _kept(tree: Worktree) -> list[str | list[str]]:
    reasons = [f"  {worktree.reason(reason)}" for reason in tree["gc"]["reasons"]]
    return [worktree.size(tree["size"]), worktree.idle(tree), [terminal.short(tree["path"]), *reasons]]


def _going(tree: Candidate) -> list[str | list[str]]:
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
