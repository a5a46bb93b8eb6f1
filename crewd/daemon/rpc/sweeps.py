"""The sweeps that a client asks for and waits on: `--refresh`, `force-gc`, `done` and `clean`."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from msgspec import structs

from crewd.collect.decide import AUTOMATIC, Decision, Intent
from crewd.daemon.repo.controller import Controller
from crewd.daemon.repo.lifecycle import events, removals, sweeps, trash
from crewd.daemon.repo.state import Sweep, Tree
from crewd.daemon.rpc import report
from crewd.daemon.rpc.targets import Ids
from crewd.git import fetch
from crewd.wire import replies

_Row = TypeVar("_Row")
_HOOK_WAIT = 120
_ROUNDS = 4
"""A removal may wait for its `worktree_merged` hooks, and then for its `worktree_removing` hooks."""


def in_each(chosen: dict[Controller, Ids], work: Callable[[Controller, Ids], Iterable[_Row]]) -> list[_Row]:
    with ThreadPoolExecutor(8) as pool:
        return [row for rows in pool.map(work, chosen, chosen.values()) for row in rows]


def judge(controller: Controller, ids: Ids, intent: Intent = AUTOMATIC, **how: Any) -> sweeps.Swept:
    """`how` has other fields of a `Sweep`."""
    how |= {"only": ids, "intent": intent, "asked_at": time.time()}
    return list(controller.ask(lambda turn, asker: sweeps.ask(turn, Sweep(asker, **how))))


def _fetch(controller: Controller) -> None:
    controller.have_done("read")
    with contextlib.suppress(TimeoutError):  # a background fetch is hanging
        controller.have_done("fetch", 2 * fetch.ASKED_TIMEOUT)


def force_gc(controller: Controller, ids: Ids, intent: Intent, *, from_hook: bool) -> list[replies.Swept]:
    began, keep_for = time.time(), controller.snapshot.settings.gc.keep_trash
    _fetch(controller)
    controller.send(events.retry_teardowns, at_once=True)
    rows = carry_out(controller, ids, intent, from_hook=from_hook)
    if ids is None:
        if any(began <= entry.removed_at + keep_for < time.time() for entry in controller.snapshot.entries.values()):
            _fetch(controller)  # expiry needs a fetch from after the entry fell due
        controller.send(trash.catch_up)
    controller.wait_for(lambda snapshot: trash.has_caught_up(snapshot, time.time()), None)
    return rows


def _awaits_hooks(tree: Tree, decision: Decision) -> bool:
    return tree.operation == "tearing down" or any(reason.code == "preparing" for reason in decision.reasons)


def carry_out(controller: Controller, ids: Ids, intent: Intent, *, from_hook: bool) -> list[replies.Swept]:
    began, judged = time.time(), dict[str, tuple[Tree, Decision]]()
    for _ in range(_ROUNDS):
        swept = {tree.worktree.id: (tree, decision) for tree, decision in judge(controller, ids, intent, act=True)}
        judged |= swept
        controller.wait_for(removals.nothing_is_moving, None)
        may_wait = not from_hook and not controller.world().paused  # a hook that calls crewctl would wait for itself
        if not may_wait or not controller.wait_for(lambda snapshot: not snapshot.pending_events, _HOOK_WAIT):
            break
        if not (ids := frozenset(id for id in swept if id in controller.snapshot.trees and _awaits_hooks(*swept[id]))):
            break
    snapshot, world, rows = controller.snapshot, controller.world(), []
    entries = {entry.worktree_id: entry for entry in snapshot.entries.values() if entry.removed_at >= began}
    for id, (tree, decision) in judged.items():
        latest, entry = snapshot.trees.get(id), entries.get(id)
        done: replies.Action | None = "strip" if latest and latest.stripped_at >= began else None
        if entry and not latest:
            done = "shelve" if entry.action == "shelve" else "collect"
        elif latest and not done:
            tree, decision = latest, snapshot.decision(latest, world, intent)
        row = report.worktree(controller, tree, decision)
        rows.append(replies.Swept(**row, done=done, trash=entry.id if entry else None))
    return rows


def dry_run(controller: Controller, ids: Ids, intent: Intent) -> list[replies.Swept]:
    controller.have_done("read")
    snapshot, view, base = controller.snapshot, controller.snapshot.view, None
    if view and snapshot.trees and snapshot.settings.gc.fetch and not controller.world().paused:
        base = fetch.peek(view.repo, view.base, fetch.ASKED_TIMEOUT, threading.Event())
    swept = judge(controller, ids, intent, dry=True, trial_base=base)
    return [replies.Swept(**report.worktree(controller, *pair), done=pair[1].action, trash=None) for pair in swept]


def plan_clean(controller: Controller, ids: Ids, intent: Intent) -> list[replies.Worktree]:
    swept = judge(controller, ids, intent, dry=True)
    controller.have_done("measure")
    rows = []
    for tree, decision in swept:
        if measured := controller.snapshot.trees.get(tree.worktree.id):
            rows.append(report.worktree(controller, structs.replace(tree, record=measured.record), decision))
    return rows
