"""Snapshots as replies. Nothing here waits for a job."""

from crewd.collect import decide, listing
from crewd.collect.decide import Decision
from crewd.conditional_hooks import sources, teardowns
from crewd.daemon.registry import Registry
from crewd.daemon.repo.controller import Controller
from crewd.daemon.repo.state import Tree
from crewd.store import pins
from crewd.wire import replies


def worktree(controller: Controller, tree: Tree, decision: Decision) -> replies.Worktree:
    facts = tree.facts or decide.before_any_look(tree.worktree)
    return listing.worktree(controller.path, tree.record, facts, tree.agent_seen, decision)


def status(registry: Registry, controllers: list[Controller], only: str | None = None) -> replies.Status:
    repos, worktrees = list[replies.Repo](), []
    for controller in controllers:
        snapshot, world = controller.snapshot, controller.world()
        trees = [tree for id, tree in snapshot.trees.items() if snapshot.view and only in (None, id)]
        trees.sort(key=lambda tree: tree.record.path)
        worktrees += [worktree(controller, tree, snapshot.decision(tree, world)) for tree in trees]
        spares = controller.caches.stock.summary()
        repos.append(listing.repo(snapshot.config, snapshot.settings, snapshot.view, snapshot.records(), spares))
    everyone = [controller.snapshot for controller in registry.controllers.values()]
    holdings = [entry.holdings for snapshot in everyone for entry in snapshot.entries.values()]
    return {
        "repos": repos,
        "warnings": warnings(registry, controllers),
        "worktrees": worktrees,
        "paused": pins.PAUSE in pins.current(),
        "trash": {"entries": len(holdings), "size": sum(held.size for held in holdings if held)},
        "freed": sum(snapshot.memory.freed for snapshot in everyone),
    }


def warnings(registry: Registry, controllers: list[Controller]) -> list[str]:
    found = [registry.in_force.trouble, *sources.load(registry.in_force.config, None).warnings]
    for controller in controllers:
        found += (f"{controller.path}: {topic}: {why}" for topic, why in controller.snapshot.warnings.items())
        found += teardowns.warnings(controller.snapshot.memory)
        if registry.in_force.config.trusted_hooks.get(controller.path):
            found += sources.load(registry.in_force.config, controller.path).warnings
    for controller in registry.controllers.values():
        found += (f"trash entry {id}: {why}" for id, why in controller.snapshot.entry_troubles.items())
    return [warning for warning in dict.fromkeys(found) if warning]
