"""Fetching the base from each of the repo's own remotes."""

from crewd.daemon.jobs.job import Context, Job
from crewd.git import fetch
from crewd.git.view import View


class Fetch(Job[fetch.Outcome], frozen=True):
    workers = 256
    view: View
    asked: bool
    began_at: float

    def run(self, context: Context) -> fetch.Outcome:
        repo, base, snapshot = self.view.repo, self.view.base, context.snapshot
        timeout = fetch.ASKED_TIMEOUT if self.asked else fetch.BACKGROUND_TIMEOUT
        outcome = fetch.refresh(repo, base, timeout, context.cancel, asked=self.asked)
        if len(outcome.failures) + len(outcome.notes) < len(base.remotes):
            context.caches.observer(repo).complete_partial_clone(snapshot.settings.base, snapshot.records())
        return outcome
