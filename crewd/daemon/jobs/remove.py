"""Carrying out one decision, which is put to fresh facts at the last moment."""

from crewd.collect import remove, strip
from crewd.collect.observe import WORKERS
from crewd.collect.recheck import Decided, Recheck
from crewd.collect.trash import Entry
from crewd.daemon.jobs.job import Context, Job, Message


class Act(Job[Entry | int | None], frozen=True):
    workers = WORKERS
    decided: Decided
    strip_began: Message

    def run(self, context: Context) -> Entry | int | None:
        """A removal gives its trash entry. A strip gives the bytes freed, or None if there was nothing to strip."""
        recheck = Recheck(self.decided, context.snapshot.settings, context.cancel, context.shared.clock)
        recheck.unless_called_off()
        if self.decided.action != "strip":
            return remove.remove(self.decided, recheck.run)
        worktree = self.decided.worktree
        if not (planned := strip.plan(worktree, recheck.run())):
            return None
        recheck.unless_called_off()
        context.send(self.strip_began, worktree.id)
        context.shared.to_delete.add(strip.strip(worktree, planned))
        return planned.size
