"""The slow pass: prove, observe, decide, and act."""

import time
from collections.abc import Collection

from crewd.collect import observe
from crewd.collect.decide import Facts
from crewd.collect.guards import Guards
from crewd.collect.observe import Depth
from crewd.daemon import acting, events, noticing
from crewd.daemon.crew import Crew
from crewd.daemon.judge import Judge, Result
from crewd.daemon.keeper import Keeper, View
from crewd.git.reader import reading
from crewd.model import Merge, Worktree
from crewd.store import log


def merges(keeper: Keeper, view: View, worktrees: list[Worktree]) -> dict[str, Merge]:
    unmerged = {
        tree.id for tree in worktrees if (record := keeper.record(tree.id)) and record.unmerged_head == tree.head
    }
    with reading(view.repo) as reader:
        return view.verdicts.of(reader, view.base, worktrees, unmerged)


def look(crew: Crew, keeper: Keeper, depth: Depth, only: Collection[str] | None = None) -> list[Facts]:
    """Observe the worktrees with these ids, or all, and publish what was seen. Hold the sweep lock."""
    view = noticing.notice(crew, keeper)
    if view is None:
        return []
    everyone = list(view.by_id.values())
    chosen = everyone if only is None else [worktree for worktree in everyone if worktree.id in only]
    view.verdicts.keep_only(view.by_id)
    view.observer.keep_only(set(view.by_id))
    states = merges(keeper, view, chosen)
    guards = Guards(keeper.settings, view.base, everyone, [view.main_branch, *(other.branch for other in everyone)])
    glances = [observe.glance(worktree, states[worktree.id], guards.of(worktree)) for worktree in chosen]
    _note_merges(crew, keeper, glances)
    strays = guards.strays(keeper.path, set(view.by_path))
    keeper.warn("not a worktree, and left alone", ", ".join(strays[:5]) + ", …" * (len(strays) > 5))
    facts = view.observer.deepen(glances, keeper.settings.gc, depth, keeper.wanted.is_set if depth.background else bool)
    if view.observer.behind:
        crew.sweeps.add(keeper.path, 0.5)
    kept = {id: old for id, old in keeper.facts.items() if id in view.by_id}
    keeper.facts = kept | {item.worktree.id: item for item in facts}
    return facts


def _note_merges(crew: Crew, keeper: Keeper, glances: list[Facts]) -> None:
    news = []
    for facts in glances:
        record, state = keeper.record(facts.worktree.id), facts.merge.state
        if record and state != "unknown":
            unmerged_head = (facts.worktree.head or "") if state == "unmerged" else record.unmerged_head
            if (record.merged, record.unmerged_head) != (state == "merged", unmerged_head):
                news.append((facts, record, unmerged_head))
    if not news:
        return
    with keeper.records.editing():
        for facts, record, unmerged_head in news:
            merge, was_merged = facts.merge, record.merged
            record.merged, record.unmerged_head = merge.state == "merged", unmerged_head
            if record.merged and not was_merged:
                log.info("worktree merged", worktree=record.path, method=merge.method, commit=merge.commit)
                if record.managed:
                    variables = keeper.variables(facts.worktree.id, record) | {"CREWD_MERGE_COMMIT": merge.commit or ""}
                    events.announce(crew, keeper, "worktree_merged", variables)


def sweep(crew: Crew, keeper: Keeper, depth: Depth, *, act: bool, only: Collection[str] | None = None) -> list[Result]:
    if not depth.background:
        keeper.wanted.set()
    with keeper.sweep_lock:
        if not depth.background:
            keeper.wanted.clear()
        facts = look(crew, keeper, depth, only)
        judge = Judge(crew, keeper, ignore_activity=depth.ignore_activity)
        results = [Result(item, judge(item)) for item in facts]
        view = keeper.view
        if act and view and any(result.decision.action for result in results):
            results = acting.act_on_all(crew, keeper, view, depth, results)
    if act and view and only is None and crew.config.gc_enabled and not crew.paused:
        crew.janitor.expire(view.repo, time.time() - keeper.settings.gc.keep_trash, keeper.settings.base)
    if keeper.settings.gc.auto:
        dues = [0 if r.decision.action else r.decision.due for r in results if not (act and r.decision.action)]
        if (due := min((due for due in dues if due is not None), default=None)) is not None:
            crew.sweeps.add(keeper.path, max(0.5, due - time.time() + 0.1))
    return results
