"""A trash entry as `crewctl trash` shows it."""

from crewd.collect.trash import Entry
from crewd.wire import replies


def describe(entry: Entry, keep_for: float) -> replies.TrashEntry:
    held = entry.holdings
    return {
        "id": entry.id,
        "path": entry.path,
        "repo": entry.repo.path,
        "branch": entry.branch.name if entry.branch else None,
        "branch_kept": entry.branch is not None and entry.action == "shelve",
        "head": entry.head,
        "action": entry.action,
        "removed_at": entry.removed_at,
        "expires_at": None if entry.stage == "expired" else entry.removed_at + keep_for,
        "location": entry.tree,
        "holds": {
            "size": held.size,
            "unique": list(held.unique),
            "unique_files": held.unique_files,
            "expiring_files": held.expiring_files,
            "unique_commits": held.unique_commits,
        }
        if held
        else None,
        "unique_commits": held.unique_commits if held else 0,
        "uncommitted": 0,
    }
