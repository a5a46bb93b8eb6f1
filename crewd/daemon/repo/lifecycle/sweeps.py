"""Sweeping: inspect the worktrees, and decide once for each."""

from msgspec import structs

from crewd.collect import decide
from crewd.collect.decide import Decision, Facts
from crewd.daemon.repo.lifecycle import removals, sizes
from crewd.daemon.repo.orders import Failure, Inspect, Inspected, Read
from crewd.daemon.repo.snapshot import Snapshot
from crewd.daemon.repo.state import Sweep, Tree
from crewd.daemon.repo.turn import Turn
from crewd.messages import text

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
    removals.call_off(turn, id)
    sweep_due(turn)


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
    for facts in current:
        turn.change_tree(facts.worktree.id, changed_at=facts.activity.at)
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
            removals.begin(turn, snapshot, state.view, tree, decision.action, sweep.intent)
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
