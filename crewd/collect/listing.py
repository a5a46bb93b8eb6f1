"""Repos, worktrees and trash entries, as replies list them."""

from typing import cast

from crewd.collect.decide import Decision, Facts
from crewd.collect.trash import Entry
from crewd.config.load import Config
from crewd.config.schema import Gc, RepoSettings
from crewd.git.reader import reading
from crewd.git.view import View
from crewd.messages.errors import CrewdError
from crewd.store.records import Phase, Record
from crewd.wire import replies

_SHOWN_AS: dict[Phase, replies.PrepareState] = {"requested": "queued", "stripped": "adopted"}


def repo(
    config: Config, settings: RepoSettings, view: View | None, records: dict[str, Record], spares: replies.Spares | None
) -> replies.Repo:
    return {
        "path": settings.path,
        "base": view.base.label if view else None,
        "auto": settings.gc.auto,
        "discovered": settings.path in config.discovered,
        "size": sum(record.size or 0 for record in records.values()),
        "spares": spares,
    }


def skipped(why: str) -> replies.Preparation:
    return {"state": "skipped", "detail": why, "copied": [], "left_out": [], "stale": []}


def preparation(record: Record, stale: tuple[str, ...]) -> replies.Preparation:
    if not record.managed:
        return skipped("it is outside the worktree roots")
    state = _SHOWN_AS.get(record.phase) or cast(replies.PrepareState, record.phase)
    return {
        "state": state,
        "detail": record.detail,
        "copied": list(record.copied),
        "left_out": list(record.left_out),
        "stale": list(stale),
    }


def worktree(repo_path: str, record: Record, facts: Facts, agent_seen: float, decision: Decision) -> replies.Worktree:
    merge = facts.merge
    return {
        "path": record.path,
        "repo": repo_path,
        "id": facts.worktree.id,
        "branch": facts.worktree.branch,
        "head": facts.worktree.head,
        "managed": record.managed,
        "port": record.port or None,
        "active_at": max(facts.activity.at, agent_seen),
        "size": record.size,
        "uncommitted": facts.uncommitted,
        "unpushed": facts.unpushed,
        "prepare": preparation(record, facts.stale_lockfiles if record.phase == "ready" else ()),
        "merge": {"state": merge.state, "method": merge.method, "commit": merge.commit, "detail": merge.detail},
        "gc": {
            "verdict": "collect" if decision.action in ("collect", "shelve") else "keep",
            "reasons": [{"code": reason.code, "detail": reason.detail} for reason in decision.reasons],
            "action": decision.action or decision.upcoming,
            "due": decision.due,
        },
    }


def _candidate(row: replies.Worktree) -> replies.Candidate:
    uncommitted, unpushed, state = row["uncommitted"] or 0, row["unpushed"] or 0, row["merge"]["state"]
    group: replies.Group = "unpushed" if unpushed else "pushed"
    if state == "merged" or state == "empty":
        group = state
    return {
        "path": row["path"],
        "repo": row["repo"],
        "branch": row["branch"],
        "size": row["size"] or 0,
        "action": row["gc"]["action"] or "shelve",
        "group": "uncommitted" if uncommitted else group,
        "active_at": row["active_at"],
        "uncommitted": uncommitted,
        "unpushed": unpushed,
    }


def plan_of_clean(rows: list[replies.Worktree], warnings: list[str]) -> replies.Clean:
    rows = sorted(rows, key=lambda row: -(row["size"] or 0))
    going = [_candidate(row) for row in rows if row["gc"]["verdict"] == "collect"]
    kept = [row for row in rows if row["gc"]["verdict"] == "keep"]
    return {"worktrees": going, "size": sum(row["size"] for row in going), "kept": kept, "warnings": warnings}


def trash_entry(entry: Entry, gc: Gc) -> replies.TrashEntry:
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
        "expires_at": None if entry.stage == "expired" or entry.dirty else entry.removed_at + gc.keep_trash,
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
