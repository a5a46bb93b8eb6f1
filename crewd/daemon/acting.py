"""Carrying out a sweep's decisions, each checked again at the last moment."""

import time
from concurrent.futures import ThreadPoolExecutor

from msgspec import structs

from crewd.collect import observe, remove, stand_in, strip
from crewd.collect.decide import Action, Decision, Facts
from crewd.collect.guards import Guards
from crewd.collect.inspection import Inspection
from crewd.collect.observe import Depth, Observer
from crewd.daemon import events, noticing
from crewd.daemon.crew import Crew
from crewd.daemon.judge import Judge, Result
from crewd.daemon.keeper import Keeper, View
from crewd.git import registry
from crewd.git.reader import reading
from crewd.messages.errors import CrewdError
from crewd.model import Reason
from crewd.store import log


def act_on_all(crew: Crew, keeper: Keeper, view: View, depth: Depth, results: list[Result]) -> list[Result]:
    def attempt(result: Result) -> Result:
        if result.decision.action is None:
            return result
        try:
            return _act(crew, keeper, view, depth, result, result.decision.action)
        except remove.Refused as refusal:
            reasons = refusal.reasons
        except (CrewdError, OSError) as error:
            reasons = (Reason("unknown", str(error)),)
            failures.append(f"{result.facts.worktree.path}: {error}")
        refused.append(result.facts.worktree.id)
        return Result(structs.replace(result.facts, guards=reasons), Decision(None, reasons))

    refused: list[str] = []
    failures: list[str] = []
    with keeper.notice_lock:
        keeper.moving = {result.facts.worktree.id for result in results if result.decision.action}
    try:
        with ThreadPoolExecutor(observe.WORKERS) as pool:
            results = list(pool.map(attempt, results))
        if any(result.trash_id for result in results):
            time.sleep(stand_in.NEEDED_FOR)
            stand_in.dismiss_all(view.repo)
        if refused:  # putting one back may itself have been cut short
            crew.janitor.take_over(view.repo)
    finally:
        with keeper.notice_lock:
            keeper.moving = set()
            noticing.notice(crew, keeper)
    keeper.facts = keeper.facts | {result.facts.worktree.id: result.facts for result in results}
    keeper.warn("cannot collect", failures[0] if failures else "")
    crew.janitor.tidy_all()
    return results


def _act(crew: Crew, keeper: Keeper, view: View, depth: Depth, result: Result, action: Action) -> Result:
    facts, worktree = result.facts, result.facts.worktree
    record = keeper.record(worktree.id)
    if record is None or crew.stopping.is_set():
        raise remove.Refused(Reason("unknown", "it has gone, or crewd is stopping"))

    def check() -> Inspection:
        return _check_again(crew, keeper, view, depth, facts, action)

    if action == "strip":
        caches = strip.strippable(worktree, view.observer.inspection(worktree))
        bare = structs.replace(facts, has_caches=False)
        if not caches:
            return Result(bare, Judge(crew, keeper)(bare))
        check()
        with keeper.records.editing():
            record.stripped, record.detail = True, "its dependency folders were freed"
            record.state = "held" if record.state == "held" else "adopted"
        crew.janitor.chores.add(strip.strip(worktree, caches))
        log.info("worktree stripped", worktree=worktree.path)
        return Result(bare, result.decision)
    if max(facts.activity.at, record.agent_seen) > record.farewell:
        with keeper.records.changed:
            if events.announce(crew, keeper, "worktree_removing", keeper.variables(worktree.id, record)):
                with keeper.records.editing():
                    return Result(facts, Judge(crew, keeper)(facts))
    entry = remove.remove(view.repo, worktree, action, record, check)
    crew.janitor.add(entry)
    log.info(
        "worktree collected" if action == "collect" else "worktree shelved", worktree=worktree.path, trash=entry.id
    )
    return Result(facts, result.decision, entry.id)


def _check_again(crew: Crew, keeper: Keeper, view: View, depth: Depth, proven: Facts, action: Action) -> Inspection:
    """Every guard, from the disk, with nothing remembered."""
    was = proven.worktree
    with reading(view.repo) as reader:
        now = registry.read(was.admin, reader)
    if now is None or (now.id, now.path, now.branch, now.head) != (was.id, was.path, was.branch, was.head):
        raise remove.Refused(Reason("recent", "it changed just now"))
    guards = Guards(keeper.settings, view.base, [now], registry.checked_out_branches(view.repo))
    observer = Observer(view.repo)
    glance = observe.glance(now, proven.merge, guards.of(now))
    [facts] = observer.deepen([glance], keeper.settings.gc, Depth(depth.ignore_activity, everything=True))
    decision = Judge(crew, keeper, ignore_activity=depth.ignore_activity)(facts)
    if decision.action != action:
        raise remove.Refused(*decision.reasons or [Reason("recent", "it changed just now")])
    return observer.inspection(now)
