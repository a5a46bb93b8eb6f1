"""The last check before a strip or a removal: the same decision, on facts from the disk, with nothing remembered."""

import threading

from msgspec import Struct

from crewd.collect import decide
from crewd.collect.decide import Action, Facts, Intent, Standing
from crewd.collect.guards import Guards
from crewd.collect.inspection import Inspection
from crewd.collect.observe import Focus, Observer
from crewd.collect.survey import git_activity
from crewd.config.schema import RepoSettings
from crewd.git import base, registry
from crewd.git.reader import reading
from crewd.git.view import View
from crewd.messages.errors import CrewdError
from crewd.model import Reason, Worktree
from crewd.store.records import Record
from crewd.system.clock import Clock

_CHANGED = Reason("recent", "it changed just now")


class Refused(CrewdError):
    """A guard spoke up at the last moment. The worktree is as it was."""

    def __init__(self, *reasons: Reason) -> None:
        super().__init__(reasons[0].detail)
        self.reasons = reasons


class Decided(Struct, frozen=True):
    """An action, with all that went into deciding on it."""

    view: View
    record: Record
    facts: Facts
    standing: Standing
    intent: Intent
    at: float
    action: Action

    @property
    def worktree(self) -> Worktree:
        return self.facts.worktree

    @property
    def merged(self) -> bool:
        return self.facts.merge.state == "merged"


class Recheck(Struct, frozen=True):
    decided: Decided
    settings: RepoSettings
    cancel: threading.Event
    clock: Clock

    def unless_called_off(self) -> None:
        if self.cancel.is_set() or self.clock.jumped_at() != self.decided.standing.woke_at:
            raise Refused(_CHANGED)

    def run(self) -> Inspection:
        """Raises `Refused` unless the decision still stands."""
        decided = self.decided
        facts, found = self._fresh_facts()
        decision = decide.decide(facts, decided.standing, self.settings.gc, decided.at, decided.intent)
        if decision.action != decided.action:
            raise Refused(*decision.reasons or [_CHANGED])
        self.unless_called_off()
        return found

    def _fresh_facts(self) -> tuple[Facts, Inspection]:
        """Only the merge state is carried over, and only while the worktree is at the commit that it was proved for."""
        view, was = self.decided.view, self.decided.worktree
        with reading(view.repo) as reader:
            now = registry.read(was.admin, reader)
            if base.find(view.repo, reader, self.settings.base).commits != view.base.commits:
                raise Refused(Reason("recent", "the base moved just now"))
        if now is None or (now.id, now.path, now.branch, now.head) != (was.id, was.path, was.branch, was.head):
            raise Refused(_CHANGED)
        # Reading every checkout for each removal would be quadratic. `stacks` mends a branch that one has moved to.
        guards = Guards(self.settings, view.base, [now], [now.branch])
        observer = Observer(view.repo)
        glance = Facts(now, self.decided.facts.merge, git_activity(now.admin), guards.of(now))
        [facts] = observer.complete([glance], Focus(own_pids=self.decided.intent.own_pids))
        if not facts.inspected:
            raise Refused(*facts.guards or [_CHANGED])
        return facts, observer.inspection(now)
