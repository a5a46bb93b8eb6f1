"""Snapshots as replies. Nothing here waits for a job."""

from typing import cast

from crewd.collect.decide import Decision
from crewd.conditional_hooks import sources
from crewd.daemon.registry import Registry
from crewd.daemon.repo.controller import Controller
from crewd.daemon.repo.snapshot import Snapshot, facts_of
from crewd.daemon.repo.state import Tree
from crewd.store import pins
from crewd.store.records import Phase, Record
from crewd.wire import replies

_SHOWN_AS: dict[Phase, replies.PrepareState] = {"requested": "queued", "stripped": "adopted"}


def status(registry: Registry, controllers: list[Controller], only: str | None = None) -> replies.Status:
    worktrees = []
    for controller in controllers:
        snapshot, world = controller.snapshot, controller.world()
        trees = [tree for id, tree in snapshot.trees.items() if snapshot.view and only in (None, id)]
        trees.sort(key=lambda tree: tree.record.path)
        worktrees += [worktree(snapshot, tree, snapshot.decision(tree, world)) for tree in trees]
    everyone = [controller.snapshot for controller in registry.controllers.values()]
    holdings = [entry.holdings for snapshot in everyone for entry in snapshot.entries.values()]
    return {
        "repos": [_repo(controller) for controller in controllers],
        "warnings": warnings(registry, controllers),
        "worktrees": worktrees,
        "paused": pins.PAUSE in pins.current(),
        "trash": {"entries": len(holdings), "size": sum(held.size for held in holdings if held)},
        "freed": sum(snapshot.freed for snapshot in everyone),
    }


def warnings(registry: Registry, controllers: list[Controller]) -> list[str]:
    found = [registry.trouble, *sources.load(registry.config, None).warnings]
    for controller in controllers:
        found += (f"{controller.path}: {topic}: {why}" for topic, why in controller.snapshot.warnings.items())
        for failed in controller.snapshot.failed_teardowns:
            event = failed.event
            found.append(f'{event.variables["CREWD_WORKTREE"]}: the {event.name} hook "{event.hook}" {failed.error}')
        if registry.config.trusted_hooks.get(controller.path):
            found += sources.load(registry.config, controller.path).warnings
    for controller in registry.controllers.values():
        found += (f"trash entry {id}: {why}" for id, why in controller.snapshot.entry_troubles.items())
    return [warning for warning in dict.fromkeys(found) if warning]


def _repo(controller: Controller) -> replies.Repo:
    snapshot, stock = controller.snapshot, controller.context.stock.summary()
    return {
        "path": controller.path,
        "base": snapshot.view.base.label if snapshot.view else None,
        "auto": snapshot.settings.gc.auto,
        "discovered": controller.path in snapshot.config.discovered,
        "size": sum(tree.record.size or 0 for tree in snapshot.trees.values()),
        "spares": {"ready": stock.ready, "wanted": stock.wanted, "detail": stock.trouble, "size": stock.size}
        if stock
        else None,
    }


def preparation(record: Record, stale: tuple[str, ...]) -> replies.Preparation:
    if not record.managed:
        return {
            "state": "skipped",
            "detail": "it is outside the worktree roots",
            "copied": [],
            "left_out": [],
            "stale": [],
        }
    state = _SHOWN_AS.get(record.phase) or cast(replies.PrepareState, record.phase)
    return {
        "state": state,
        "detail": record.detail,
        "copied": list(record.copied),
        "left_out": list(record.left_out),
        "stale": list(stale),
    }


def worktree(snapshot: Snapshot, tree: Tree, decision: Decision) -> replies.Worktree:
    facts, record, merge = facts_of(tree), tree.record, facts_of(tree).merge
    return {
        "path": record.path,
        "repo": snapshot.settings.path,
        "id": tree.worktree.id,
        "branch": facts.worktree.branch,
        "head": facts.worktree.head,
        "managed": record.managed,
        "port": record.port or None,
        "active_at": max(facts.activity.at, tree.agent_seen, record.agent_seen),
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


def candidate(row: replies.Worktree) -> replies.Candidate:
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
