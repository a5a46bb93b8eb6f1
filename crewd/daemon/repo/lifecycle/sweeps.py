"""Sweeping: inspect the worktrees, and decide once for each."""

from msgspec import structs

from crewd.collect import decide, observe
from crewd.collect.decide import Decision, Facts
from crewd.collect.recheck import Decided
from crewd.daemon.jobs.inspect import Inspect, Inspected
from crewd.daemon.jobs.read import Read
from crewd.daemon.repo.lifecycle import removals, sizes
from crewd.daemon.repo.state import Sweep, Tree
from crewd.daemon.repo.turn import Turn
from crewd.git.view import View
from crewd.messages import text
from crewd.messages.errors import CrewdError

Swept = list[tuple[Tree, Decision]]
"""The answer to a client's sweep: each worktree as it was judged."""


def ask(turn: Turn, sweep: Sweep) -> None:
    turn.state.sweeps_before_read += (sweep,)


def is_recovering(turn: Turn) -> bool:
    return "recover" in turn.state.wanted or any(job.recover for job in turn.running(Read))


def start_jobs(turn: Turn) -> None:
    state, now, gc = turn.state, turn.world.now, turn.state.settings.gc
    if state.view is None:
        turn.answers += ((sweep.asker, []) for sweep in state.sweeps_after_read if sweep.asker)
        state.sweeps_after_read = ()
    if state.view is None or not state.sweeps_after_read or "inspect" in state.running:
        return
    sweep = next((sweep for sweep in state.sweeps_after_read if sweep.asker), Sweep())
    state.sweeps_after_read = tuple(other for other in state.sweeps_after_read if other != sweep)
    snapshot, check, reread = turn.snapshot(), set(), set()
    for id in state.trees.keys() if sweep.only is None else state.trees.keys() & sweep.only:
        tree = state.trees[id]
        is_due = tree.record.managed and decide.is_due(tree.facts, snapshot.standing(tree, turn.world), gc, now)
        if sweep.asker or is_due:
            check.add(id)
        elif observe.is_outdated(tree.facts, now, gc.interval):
            reread.add(id)
    focus = observe.Focus(sweep.only, frozenset(check), frozenset(reread), sweep.intent.own_pids, sweep.asked_at)
    turn.start("inspect", Inspect(state.view, sweep, focus), _inspection_ended)


def _inspection_ended(turn: Turn, job: Inspect, result: Inspected | CrewdError) -> None:
    state, sweep = turn.state, job.sweep
    swept: Swept = []
    if isinstance(result, Inspected) and state.view:
        turn.set_warning("not a worktree, and left alone", text.some(result.strays, 5))
        found = [facts for facts in result.facts if facts.worktree.id in state.trees]
        for facts in found:
            turn.change_tree(facts.worktree.id, changed_at=facts.activity.at)
            if not sweep.dry:
                _take_facts(turn, facts)
        act = sweep.act if sweep.asker else state.settings.gc.auto
        if act and (state.view.base != job.view.base or is_recovering(turn)):
            ask(turn, sweep)  # the proof was against another base, or the trash is not ready
            return
        swept = _decide(turn, state.view, found, sweep, act=act)
        if not sweep.dry:
            _follow_up(turn, swept, disk_is_low=result.disk_is_low)
    if sweep.asker:
        turn.answers.append((sweep.asker, swept))


def _decide(turn: Turn, view: View, found: list[Facts], sweep: Sweep, *, act: bool) -> Swept:
    state, snapshot, swept = turn.state, turn.snapshot(), []
    for facts in found:
        id, tree = facts.worktree.id, state.trees[facts.worktree.id]
        standing = snapshot.standing(tree, turn.world)
        decision = decide.decide(facts, standing, state.settings.gc, turn.world.now, sweep.intent)
        if act and decision.action and not tree.operation and id not in state.running:
            decided = Decided(view, tree.record, facts, standing, sweep.intent, turn.world.now, decision.action)
            removals.begin(turn, decided)
        swept.append((structs.replace(state.trees[id], facts=facts), decision))
    if act:
        turn.wish("tidy")
    return swept


def _follow_up(turn: Turn, swept: Swept, *, disk_is_low: bool) -> None:
    snapshot = turn.snapshot()
    sizes.after_inspection(turn, snapshot, disk_is_low=disk_is_low)
    decisions = (snapshot.decision(tree, turn.world) for tree, _ in swept if not tree.operation)
    times = [decision.due or 0 for decision in decisions if decision.action or decision.upcoming]
    if times and turn.state.settings.gc.auto:
        turn.timers.append((max(0, min(times) - turn.world.now) + 0.1, "sweep"))


def _take_facts(turn: Turn, facts: Facts) -> None:
    merge, before = facts.merge, turn.state.trees[facts.worktree.id].record
    tree = turn.change_tree(facts.worktree.id, facts=facts, record=before.after_verdict(merge, facts.worktree.head))
    if merge.state == "merged" and "worktree_merged" not in before.announced:
        turn.info("worktree merged", worktree=before.path, method=merge.method, commit=merge.commit)
        if before.managed:
            variables = tree.variables(turn.state.settings.path) | {"CREWD_MERGE_COMMIT": merge.commit or ""}
            turn.announce("worktree_merged", variables)
