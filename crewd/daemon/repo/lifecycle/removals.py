"""Carrying out a decision: the teardown, then the strip or the removal, and calling one off."""

from msgspec import structs

from crewd.collect import decide
from crewd.collect.decide import Action, Intent
from crewd.collect.trash import Entry
from crewd.daemon.repo.lifecycle import sizes
from crewd.daemon.repo.orders import Act, Failure
from crewd.daemon.repo.snapshot import Snapshot
from crewd.daemon.repo.state import Tree
from crewd.daemon.repo.turn import Turn
from crewd.git.view import View
from crewd.model import Reason, hook_variables
from crewd.store.records import Record


def begin(turn: Turn, snapshot: Snapshot, view: View, tree: Tree, action: Action, intent: Intent) -> None:
    id, facts, standing = tree.worktree.id, tree.facts, snapshot.standing(tree, turn.world)
    assert facts
    active_at = decide.last_activity(facts, standing).at
    needs_teardown = action != "strip" and (not standing.teardown_ended_at or active_at > standing.teardown_ended_at)
    if needs_teardown and turn.announce("worktree_removing", tree.variables(snapshot.settings.path)):
        turn.change_record(id, active_before_teardown=active_at)
        turn.change_tree(id, operation="tearing down")
        return
    tree = turn.change_tree(id, operation="stripping" if action == "strip" else "removing")
    turn.state.moved_paths.add(tree.worktree.path)
    turn.start(Act(id, snapshot, view, tree, facts, standing, intent, turn.world.now, action))


def call_off(turn: Turn, id: str) -> None:
    """What a strip or removal was decided on no longer holds. Its last check will refuse."""
    if isinstance(turn.state.running.get(id), Act):
        turn.cancelled.append(id)


def call_off_all(turn: Turn) -> None:
    for key in turn.state.running:
        call_off(turn, key)


def nothing_is_moving(snapshot: Snapshot) -> bool:
    return not any(isinstance(order, Act) for order in snapshot.running.values())


def strip_began(turn: Turn, id: str) -> None:
    """Sent before anything is moved, so that after a crash the record does not say `ready`."""
    tree = turn.state.trees.get(id)
    if tree and tree.record.phase in ("adopted", "ready", "failed", "skipped"):
        turn.change_record(id, phase="stripped", detail="its dependency folders were freed")


def act_ended(turn: Turn, order: Act, result: Entry | int | Failure | None) -> None:
    """A removal gives its trash entry. A strip gives the bytes freed, or None if there was nothing to strip."""
    state, id, path = turn.state, order.key, order.tree.worktree.path
    turn.wish("read")
    if isinstance(result, Entry):
        state.entries[result.id] = result
        state.stand_ins += (result.live_admin,)
        turn.wish("tidy")
        what = "worktree collected" if order.action == "collect" else "worktree shelved"
        turn.info(what, worktree=path, trash=result.id)
        turn.set_warning("cannot collect", "")
        if tree := state.trees.pop(id, None):
            worktree_gone(turn, id, tree.record, announce=True)
        return
    facts = order.facts
    if isinstance(result, Failure):
        facts = structs.replace(facts, guards=result.reasons or (Reason("unknown", str(result)),))
        if order.action != "strip":
            turn.wish("recover")  # putting it back may itself have been cut short
        if not result.reasons:
            turn.set_warning("cannot collect", f"{path}: {result}")
    else:
        facts = structs.replace(facts, has_caches=False)
    if isinstance(result, int):
        state.freed += result
        turn.info("worktree stripped", worktree=path)
    if id in state.trees:
        turn.change_tree(id, operation=None, facts=facts)
        if isinstance(result, int):
            turn.change_tree(id, stripped_at=turn.world.now)
            sizes.outdate(turn, id)


def worktree_gone(turn: Turn, id: str, record: Record, *, announce: bool) -> None:
    """Its pin stays: the same worktree may yet come back from a backup."""
    turn.state.tasks.pop(record.branch or "", None)
    turn.info("worktree gone", worktree=record.path)
    if announce:
        variables = hook_variables(turn.state.settings.path, record.path, record.branch, id, record.port)
        turn.announce("worktree_removed", variables)
