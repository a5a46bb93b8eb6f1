"""The slow pass: prove which worktrees have merged, and look at their files."""

import shutil
import threading

from msgspec import structs

from crewd.collect import observe
from crewd.daemon.jobs.context import Context
from crewd.daemon.repo.orders import Inspect, Inspected
from crewd.prepare import staleness


def run(order: Inspect, context: Context, cancel: threading.Event) -> Inspected:
    view, settings, sweep = order.view, order.snapshot.settings, order.sweep
    guards = observe.guards_for(view, settings)
    found = context.observer(view.repo).look(
        view,
        guards,
        order.snapshot.records(),
        only=sweep.only,
        check=order.check,
        reread=order.reread,
        trial_base=sweep.trial_base,
        own_pids=sweep.intent.own_pids,
    )
    return Inspected(
        [structs.replace(facts, stale_lockfiles=staleness.changed_lockfiles(facts.worktree)) for facts in found],
        guards.strays(settings.path, set(view.worktrees)),
        shutil.disk_usage(settings.path).free < settings.prepare.warm_min_free_gb * 1e9,
    )
