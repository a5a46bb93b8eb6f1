"""Carrying out one decision, which is put to fresh facts at the last moment."""

import threading

from crewd.collect import decide, recheck, remove, strip
from crewd.collect.inspection import Inspection
from crewd.collect.trash import Entry
from crewd.daemon.jobs.context import Context
from crewd.daemon.repo.lifecycle import removals
from crewd.daemon.repo.orders import Act


def run(order: Act, context: Context, cancel: threading.Event) -> Entry | int | None:
    worktree, settings = order.facts.worktree, order.snapshot.settings

    def check() -> Inspection:
        facts, found = recheck.fresh_facts(order.view, settings, order.facts, order.intent.own_pids)
        decision = decide.decide(facts, order.standing, settings.gc, order.decided_at, order.intent)
        has_woken = context.shared.clock.jumped_at() != order.standing.woke_at
        if decision.action != order.action or cancel.is_set() or has_woken:
            raise remove.Refused(*decision.reasons or [recheck.CHANGED])
        return found

    if cancel.is_set():
        raise remove.Refused(recheck.CHANGED)
    if order.action != "strip":
        merged = order.facts.merge.state == "merged"
        removal = remove.Removal(
            order.view, worktree, order.tree.record, order.action, order.intent, order.decided_at, merged
        )
        return remove.remove(removal, check)
    if not (planned := strip.plan(worktree, check())):
        return None
    if cancel.is_set():
        raise remove.Refused(recheck.CHANGED)
    context.send(removals.strip_began, worktree.id)
    context.shared.to_delete.add(strip.strip(worktree, planned))
    return planned.size
