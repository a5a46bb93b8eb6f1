"""One worktree's preparation, from the check on whose code it is to the last command."""

import contextlib
import time
from collections.abc import Callable

from msgspec import Struct

from crewd.config.schema import Defaults
from crewd.git import base, provenance, registry, status
from crewd.git.reader import reading
from crewd.messages import text
from crewd.messages.errors import CrewdError
from crewd.model import PrepareState, hook_variables
from crewd.prepare import env_files, environment, staleness
from crewd.prepare.execute import Site, execute, hide_secrets
from crewd.prepare.plan import Plan, Step, plan
from crewd.prepare.recipe import recipe
from crewd.prepare.relocate import Unusable
from crewd.prepare.stock import Stock


class Outcome(Struct, frozen=True):
    state: PrepareState
    detail: str = ""
    copied: tuple[str, ...] = ()
    left_out: tuple[str, ...] = ()
    """What the worktree did not get, each with the reason."""


class _Held(Exception):
    pass


class Preparation(Struct):
    site: Site
    defaults: Defaults
    id: str
    skip: Callable[[str | None], str]
    """Why no command is to run on this branch, if so."""
    released: str
    stock: Stock | None
    admit: Callable[[str | None], int]
    """Called with the branch once the code is known to be the user's own. Returns the worktree's port."""
    slot: Callable[[], contextlib.AbstractContextManager[object]]
    """A place in the bounded pool, held while a command runs."""
    _head: str | None = None
    _branch: str | None = None
    _copied: tuple[str, ...] = ()

    def run(self) -> Outcome:
        began = time.monotonic()
        try:
            outcome = self._run()
        except _Held as held:
            outcome = Outcome("held", str(held), self._copied)
        except (CrewdError, OSError) as error:
            outcome = Outcome("failed", str(error), self._copied)
        detail = f": {outcome.detail}" if outcome.detail else ""
        self.site.log.note(f"{outcome.state} after {text.span(time.monotonic() - began)}{detail}")
        self.site.log.close()
        return outcome

    def _vet(self) -> None:
        """Repeated before each step, since an agent may check out a pull request at any moment."""
        site = self.site
        with reading(site.repo) as reader:
            self._branch, head = registry.head_of(site.admin, reader)
            if head is None or head == self._head:
                return
            found = base.find(site.repo, reader, site.settings.base)
        if foreign := provenance.foreign_commits(site.repo, found, head, self.released):
            raise _Held(f"{text.count(len(foreign), 'commit')} neither on the repo's own remote nor made in this clone")
        self._head = head

    def _run(self) -> Outcome:
        site = self.site
        files = env_files.wanted(site.repo, site.settings, site.tree, site.admin)
        self._vet()
        port = self.admit(self._branch)
        self._copied = tuple(env_files.copy(site.repo.path, site.tree, files))
        if self._copied:
            site.log.note(f"copied {text.some(self._copied, 20)}")
        if skip := self.skip(self._branch):
            return Outcome("skipped", f"prepareWorktree skipped: {skip}", self._copied)
        steps = plan(site.tree, site.settings, self.defaults)
        if not steps.steps:
            return Outcome("ready", "no hook is set", self._copied)
        env = environment.for_hook(site.settings)
        hide_secrets(site, env, files)
        variables = hook_variables(site.repo.path, site.tree, self._branch, self.id, port)
        index, tracked = staleness.index_version(site.admin), status.tracked(site.admin, site.tree)
        failures: list[str] = []
        detail = ""
        for step in steps.steps:
            if step is steps.hook and self.stock and (detail := self._try_spare(step, env, files)) == _FROM_SPARE:
                continue
            if step is not steps.after or not failures:
                failures += filter(None, [self._execute(steps, step, env | variables)])
        if not failures:
            staleness.stamp(site.admin, tracked, index)
        return Outcome("failed" if failures else "ready", "; ".join(failures) or detail, self._copied)

    def _execute(self, steps: Plan, step: Step, env: dict[str, str]) -> str | None:
        with self.slot():
            self._vet()
            return execute(self.site, step, steps.cwd, env)

    def _try_spare(self, hook: Step, env: dict[str, str], files: list[str]) -> str:
        assert self.stock
        try:
            self.stock.hand_over(self.site, recipe(self.site, hook, env, files), self._head, files)
        except Unusable as why:
            self.site.log.note(f"no spare was used: {why}")
            return f"no spare was used: {why}"
        return _FROM_SPARE


_FROM_SPARE = "from a warm spare"
