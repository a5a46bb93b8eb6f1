"""A trash entry as `crewctl trash` shows it."""

from crewd.collect.trash import Entry
from crewd.git.reader import reading
from crewd.messages.errors import CrewdError
from crewd.wire import replies


def describe(entry: Entry, keep_for: float) -> replies.TrashEntry:
    held, branch_kept = entry.holdings, _branch_is_kept(entry)
    unique_commits = entry.unique_commits
    if not branch_kept and entry.stage != "expired":  # expiry counts afresh
        unique_commits += entry.commits_on_branch
    return {
        "id": entry.id,
        "path": entry.path,
        "repo": entry.repo.path,
        "branch": entry.branch.name if entry.branch else None,
        "branch_kept": branch_kept,
        "head": entry.head,
        "action": entry.action,
        "removed_at": entry.removed_at,
        "expires_at": None if entry.stage == "expired" or entry.dirty else entry.removed_at + keep_for,
        "location": entry.tree,
        "holds": {
            "size": held.size,
            "unique": list(held.unique),
            "unique_files": held.unique_files,
            "expiring_files": held.expiring_files,
            "unique_commits": unique_commits,
        }
        if held
        else None,
        "unique_commits": unique_commits,
        "uncommitted": len(entry.dirty),
    }


def _branch_is_kept(entry: Entry) -> bool:
    if entry.branch is None or (entry.action == "collect" and not entry.branch_kept):
        return False
    try:
        with reading(entry.repo) as reader:
            return reader.resolve(entry.branch.ref) is not None
    except CrewdError:
        return False
