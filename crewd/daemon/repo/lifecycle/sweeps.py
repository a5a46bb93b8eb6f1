"""Sweeping: inspect the worktrees, decide once for each, and start what was decided."""

from msgspec import structs

from crewd.collect import decide
from crewd.collect.decide import Action, Decision, Facts, Intent
from crewd.collect.trash import Entry
from crewd.daemon.repo.lifecycle import sizes
from crewd.daemon.repo.orders import Act, Failure, Inspect, Inspected, Read
from crewd.daemon.repo.snapshot import Snapshot
from crewd.daemon.repo.state import Sweep, Tree
from crewd.daemon.repo.turn import Turn
from crewd.git.view import View
from crewd.messages import text
from crewd.model import Reason, hook_variables
from crewd.store.records import Record

_REREAD_AT_LEAST_EVERY = 3600
Swept = list[tuple[Tree, Decision]]
"""The answer to a client's sweep: each worktree as it was judged."""


def sweep_due(turn: Turn) -> None:
    if all(sweep.asker for sweep in turn.state.sweeps_before_read):
        ask(turn, Sweep())


def ask(turn: Turn, sweep: Sweep) -> None:
    turn.state.sweeps_before_read += (sweep,)
    turn.wish("read")


def may_have_merged(turn: Turn) -> None:
    turn.wish("fetch")
    sweep_due(turn)


def pin_changed(turn: Turn, id: str) -> None:
    call_off(turn, id)
    sweep_due(turn)


def call_off(turn: Turn, id: str) -> None:
    """What a strip or removal was decided on no longer holds. Its last check will refuse."""
    if isinstance(turn.state.running.get(id), Act):
        turn.cancelled.append(id)


def call_off_all(turn: Turn) -> None:
    for key in turn.state.running:
        call_off(turn, key)


def nothing_is_moving(snapshot: Snapshot) -> bool:
    return not any(isinstance(order, Act) for order in snapshot.running.values())


def awaits_hooks(tree: Tree, decision: Decision) -> bool:
    return tree.operation == "tearing down" or any(reason.code == "preparing" for reason in decision.reasons)


def start_jobs(turn: Turn) -> None:
    state = turn.state
    if state.view is None:
        turn.answers += ((sweep.asker, []) for sweep in state.sweeps_after_read if sweep.asker)
        state.sweeps_after_read = ()
    if state.view is None or not state.sweeps_after_read or "inspect" in state.running:
        return
    sweep = next((sweep for sweep in state.sweeps_after_read if sweep.asker), Sweep())
    state.sweeps_after_read = tuple(other for other in state.sweeps_after_read if other != sweep)
    snapshot = turn.snapshot()
    trees = [tree for id, tree in state.trees.items() if sweep.only is None or id in sweep.only]
    check = [tree for tree in trees if sweep.asker or _is_due(turn, snapshot, tree)]
    reread = [tree for tree in trees if _is_outdated(turn, tree)]
    turn.start(Inspect("inspect", snapshot, state.view, sweep, _ids(check), _ids(reread)))


def _ids(trees: list[Tree]) -> frozenset[str]:
    return frozenset(tree.worktree.id for tree in trees)


def _is_due(turn: Turn, snapshot: Snapshot, tree: Tree) -> bool:
    """Whether only what its files say could keep it now."""
    standing = snapshot.standing(tree, turn.world)
    if not tree.facts or not tree.record.managed or standing.guards:
        return False
    return any(due <= turn.world.now for due in decide.due_times(tree.facts, standing, snapshot.settings.gc).values())


def _is_outdated(turn: Turn, tree: Tree) -> bool:
    """Files in use are read at each timed pass. The longer they have been idle, the less often."""
    if tree.facts is None:
        return True
    now = turn.world.now
    patience = min(_REREAD_AT_LEAST_EVERY, (now - tree.facts.activity.at) / 4)
    return abs(now - tree.facts.files_read_at) >= max(patience, 0.9 * turn.state.settings.gc.interval)


def inspection_ended(turn: Turn, order: Inspect, result: Inspected | Failure) -> None:
    state, sweep = turn.state, order.sweep
    turn.set_warning("cannot sweep", str(result) if isinstance(result, Failure) else "")
    if isinstance(result, Failure) or state.view is None:
        turn.answers += [(sweep.asker, [])] if sweep.asker else []
        return
    turn.set_warning("not a worktree, and left alone", text.some(result.strays, 5))
    current = [facts for facts in result.facts if facts.worktree.id in state.trees]
    if sweep.asker and sweep.trial_base:
        trees = [structs.replace(state.trees[facts.worktree.id], facts=facts) for facts in current]
        judged = turn.snapshot()
        turn.answers.append((sweep.asker, [(tree, judged.decision(tree, turn.world, sweep.intent)) for tree in trees]))
        return
    for facts in current:
        _take_facts(turn, facts)
    act = sweep.act if sweep.asker else state.settings.gc.auto
    if act and (state.view.base != order.view.base or is_recovering(turn)):
        ask(turn, sweep)  # the proof was against another base, or the trash is not ready
        return
    snapshot = turn.snapshot()
    swept: Swept = []
    for facts in current:
        tree = state.trees[facts.worktree.id]
        decision = snapshot.decision(tree, turn.world, sweep.intent)
        if act and decision.action and not tree.operation and facts.worktree.id not in state.running:
            _act(turn, snapshot, state.view, tree, decision.action, sweep.intent)
        swept.append((state.trees[facts.worktree.id], decision))
    if act:
        turn.wish("tidy")
    sizes.after_inspection(turn, snapshot, disk_is_low=result.disk_is_low)
    if sweep.asker:
        turn.answers.append((sweep.asker, swept))
    if state.settings.gc.auto:
        _look_again_when_due(turn, snapshot, current)


def is_recovering(turn: Turn) -> bool:
    read = turn.state.running.get("read")
    return "recover" in turn.state.wanted or (isinstance(read, Read) and read.recover)


def _look_again_when_due(turn: Turn, snapshot: Snapshot, judged: list[Facts]) -> None:
    trees = (turn.state.trees[facts.worktree.id] for facts in judged)
    decisions = (snapshot.decision(tree, turn.world) for tree in trees if not tree.operation)
    times = [decision.due or 0 for decision in decisions if decision.action or decision.upcoming]
    if times:
        turn.timers.append((max(0, min(times) - turn.world.now) + 0.1, sweep_due))


def _take_facts(turn: Turn, facts: Facts) -> None:
    id, merge = facts.worktree.id, facts.merge
    tree = turn.change_tree(id, facts=facts)
    record = tree.record
    was_merged = "worktree_merged" in record.announced
    if merge.state == "unmerged" and record.unmerged_head != facts.worktree.head:
        turn.change_record(id, unmerged_head=facts.worktree.head)
    if merge.state == "empty" and record.empty_head != facts.worktree.head:
        turn.change_record(id, empty_head=facts.worktree.head)
    if merge.state in ("unmerged", "empty") and was_merged:
        turn.change_record(id, announced=tuple(event for event in record.announced if event != "worktree_merged"))
    if merge.state == "merged" and not was_merged:
        turn.change_record(id, announced=(*record.announced, "worktree_merged"))
        turn.info("worktree merged", worktree=record.path, method=merge.method, commit=merge.commit)
        if record.managed:
            variables = tree.variables(turn.state.settings.path) | {"CREWD_MERGE_COMMIT": merge.commit or ""}
            turn.announce("worktree_merged", variables)


def _act(turn: Turn, snapshot: Snapshot, view: View, tree: Tree, action: Action, intent: Intent) -> None:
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
        turn.info(
            "worktree collected" if order.action == "collect" else "worktree shelved", worktree=path, trash=result.id
        )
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
        turn.announce(
            "worktree_removed", hook_variables(turn.state.settings.path, record.path, record.branch, id, record.port)
        )
