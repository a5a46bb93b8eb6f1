"""The slow pass: prove which worktrees have merged, and look at their files."""

from msgspec import Struct, structs

from crewd.collect import observe
from crewd.collect.decide import Facts
from crewd.daemon.jobs.job import Context, Job
from crewd.daemon.repo.state import Sweep
from crewd.git.view import View
from crewd.prepare import staleness, stock


class Inspected(Struct, frozen=True):
    facts: list[Facts]
    strays: list[str]
    disk_is_low: bool


class Inspect(Job[Inspected], frozen=True):
    warning = "cannot sweep"
    view: View
    sweep: Sweep
    focus: observe.Focus

    def run(self, context: Context) -> Inspected:
        view, settings, records = self.view, context.snapshot.settings, context.snapshot.records()
        guards = observe.guards_for(view, settings)
        found = context.caches.observer(view.repo).look(view, guards, records, self.focus, self.sweep.trial_base)
        found = [structs.replace(facts, stale_lockfiles=staleness.changed_lockfiles(facts.worktree)) for facts in found]
        return Inspected(found, guards.strays(), stock.disk_is_low(settings.path, settings))
