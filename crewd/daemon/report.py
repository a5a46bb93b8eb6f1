"""The snapshot as JSON. It reads only what the lanes have published, so it never waits for them."""

from collections.abc import Iterable
from typing import Any

from msgspec import structs

from crewd.collect.decide import Decision, Facts
from crewd.collect.trash import Entry
from crewd.conditional_hooks import sources
from crewd.daemon.crew import Crew
from crewd.daemon.judge import Judge
from crewd.daemon.keeper import Keeper
from crewd.model import Activity, Merge, Worktree
from crewd.store.records import Record

Json = dict[str, Any]
_NOT_YET = Merge("unknown", detail="it has not been looked at yet")


def status(crew: Crew, keepers: Iterable[Keeper], only: Worktree | None = None) -> Json:
    repos, worktrees = [], []
    warnings = [*crew.warnings.values(), *sources.load(crew.config, None).warnings]
    for keeper in keepers:
        view = keeper.view
        repos.append({"path": keeper.path, "base": view.base.label if view else None} | _spares(keeper))
        warnings += (f"{keeper.path}: {topic}: {message}" for topic, message in keeper.warnings.items())
        warnings += filter(None, [keeper.records.trouble])
        if crew.config.trusted_hooks.get(keeper.path):
            warnings += sources.load(crew.config, keeper.path).warnings
        judge = Judge(crew, keeper)
        for tree in [only] if only else sorted(view.by_id.values(), key=lambda tree: tree.path) if view else []:
            facts = keeper.facts.get(tree.id)
            if facts is None or facts.worktree.path != tree.path:
                facts = Facts(tree, _NOT_YET, Activity(tree.born, "it was created"))
            worktrees.append(worktree(keeper, facts, judge(facts)))
    entries = crew.janitor.entries()
    warnings += (f"trash entry {id}: {trouble}" for id, trouble in list(crew.janitor.troubles.items()))
    return {
        "repos": repos,
        "warnings": list(dict.fromkeys(warnings)),
        "worktrees": worktrees,
        "paused": crew.paused,
        "trash": {"entries": len(entries), "size": sum(entry.holdings.size for entry in entries if entry.holdings)},
    }


def _spares(keeper: Keeper) -> Json:
    prepare, stock = keeper.settings.prepare, keeper.stock
    spares = {"ready": len(stock.spares), "wanted": prepare.warm_spares, "detail": stock.trouble}
    return {"auto": keeper.settings.gc.auto, "spares": spares if prepare.warm else None}


def preparation(record: Record | None) -> Json:
    if record is None or not record.managed:
        return {"state": "skipped", "detail": "it is outside the worktree roots" if record else "", "copied": ()}
    return {"state": record.state, "detail": record.detail, "copied": record.copied}


def worktree(keeper: Keeper, facts: Facts, decision: Decision) -> Json:
    tree, record = facts.worktree, keeper.record(facts.worktree.id)
    return {
        "path": tree.path,
        "repo": keeper.path,
        "id": tree.id,
        "branch": tree.branch,
        "head": tree.head,
        "managed": record.managed if record else True,
        "port": record.port or None if record else None,
        "active_at": max(facts.activity.at, record.agent_seen if record else 0),
        "prepare": preparation(record),
        "merge": structs.asdict(facts.merge),
        "gc": {
            "verdict": "collect" if decision.action in ("collect", "shelve") else "keep",
            "reasons": [{"code": reason.code, "detail": reason.detail} for reason in decision.reasons],
            "action": decision.action or decision.upcoming,
            "due": decision.due,
        },
    }


def trash_entry(entry: Entry, keep_for: float) -> Json:
    return {
        "id": entry.id,
        "path": entry.path,
        "repo": entry.repo.path,
        "branch": entry.branch.name if entry.branch else None,
        "head": entry.head,
        "action": entry.action,
        "removed_at": entry.removed_at,
        "expires_at": None if entry.stage == "expired" else entry.removed_at + keep_for,
        "location": entry.tree,
        "holds": structs.asdict(entry.holdings) if entry.holdings else None,
    }
