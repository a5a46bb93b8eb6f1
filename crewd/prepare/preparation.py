"""One worktree's preparation, from the check on whose code it is to the last command."""

import contextlib
import threading
import time
from collections.abc import Callable, Mapping

from msgspec import Struct

from crewd.collect import receipt, spared
from crewd.config.load import Config
from crewd.config.schema import RepoSettings
from crewd.files import dotgit, paths
from crewd.git import base, provenance, registry, status
from crewd.git.reader import reading
from crewd.git.status import Tracked
from crewd.messages import text
from crewd.messages.errors import CrewdError
from crewd.model import PrepareState, Repo, Worktree, hook_variables
from crewd.prepare import checkout, dependency_links, env_files, staleness, step, submodules, withheld
from crewd.prepare.env_files import Selection
from crewd.prepare.execute import Result, Site, hide_secrets
from crewd.prepare.plan import Plan, Step, is_warm, plan, reason_to_skip
from crewd.prepare.recipe import recipe
from crewd.prepare.relocate import Unusable
from crewd.prepare.stock import Stock
from crewd.store.hook_log import HookLog
from crewd.store.records import Record
from crewd.tools import table

_FROM_SPARE = "from a warm spare"
_MOST_NAMED = 20


class Outcome(Struct, frozen=True):
    state: PrepareState
    detail: str = ""
    copied: tuple[str, ...] = ()
    left_out: tuple[str, ...] = ()
    """What the worktree did not get, each with the reason."""


class Task(Struct, frozen=True):
    worktree: Worktree
    record: Record
    config: Config
    opted_out: Mapping[str, bool]
    """By branch."""
    admit: Callable[[str | None], int]
    """Called with the branch once the code is known to be the user's own. Returns the worktree's port."""
    slot: Callable[[], contextlib.AbstractContextManager[object]]
    """Held while a command runs."""


def prepare(repo: Repo, settings: RepoSettings, task: Task, stock: Stock, cancel: threading.Event) -> Outcome | None:
    """None asks for another try: the checkout is not whole yet, or it was cancelled."""
    worktree, requested = task.worktree, task.record.phase == "requested"
    if not checkout.is_whole(worktree, trust=requested):
        # Polled: a watch on each new admin directory would cost a thread, and report the rename late.
        cancel.wait(min(2, max(0.002, (time.time() - worktree.born) / 20)))
        return None
    registry.stamp(worktree.admin, worktree.id)
    if not task.config.prepare_enabled:
        task.admit(worktree.branch)
        return Outcome("skipped", "WORKTREE_BOOTSTRAP=0 is set")
    if worktree.fault and worktree.checked_out:
        dotgit.mend(worktree.admin)  # a hook may have rewritten it before the machine went down
    site = Site(repo, settings, worktree.path, worktree.admin, HookLog(worktree.path), cancel)
    outcome = _Preparation(site, task, None if requested else stock).run()
    return None if outcome.state == "failed" and cancel.is_set() else outcome


class _Held(Exception):
    pass


class _Preparation:
    def __init__(self, site: Site, task: Task, stock: Stock | None) -> None:
        self._site, self._task, self._stock = site, task, stock
        self._aside = paths.state("withheld", task.worktree.id)
        self._vetted: str | None = None
        self._selection = Selection()
        self._copied: list[str] = []
        self._left_out: list[str] = []
        self._handed_over: list[str] = []
        self._remarks: list[str] = []
        self._failures: list[str] = []

    def run(self) -> Outcome:
        began, log = time.monotonic(), self._site.log
        state: PrepareState
        try:
            state = self._run()
        except _Held as held:
            state, self._failures = "held", [str(held)]
        except (CrewdError, OSError) as error:
            state, self._failures = "failed", [str(error)]
        for line in self._left_out[:_MOST_NAMED]:
            log.note(f"left out {line}")
        if len(self._left_out) > _MOST_NAMED:
            log.note(f"left out {len(self._left_out) - _MOST_NAMED} more")
        detail = "; ".join(dict.fromkeys(self._failures or self._remarks))
        log.note(f"{state} after {text.span(time.monotonic() - began)}{detail and ': '}{detail}")
        log.close()
        return Outcome(state, detail, tuple(self._copied[:_MOST_NAMED]), tuple(self._left_out[:_MOST_NAMED]))

    def _vet(self) -> Worktree:
        """Repeated before each step, since an agent may check out a pull request at any moment."""
        site = self._site
        with reading(site.repo) as reader:
            worktree = registry.read(site.admin, reader)
            if worktree is None:
                raise CrewdError("the worktree has been removed")
            if worktree.head in (None, self._vetted):
                return worktree
            found = base.find(site.repo, reader, site.settings.base)
        assert worktree.head
        if foreign := provenance.foreign_commits(site.repo, found, worktree.head, self._task.record.released):
            raise _Held(f"{text.count(len(foreign), 'commit')} neither on the repo's own remote nor made in this clone")
        self._vetted = worktree.head
        return worktree

    def _run(self) -> PrepareState:
        site = self._site
        self._selection = env_files.select(site.repo, site.settings, site.tree, site.admin)
        worktree = self._vet()
        port = self._task.admit(worktree.branch)
        before = receipt.before(worktree)
        self._copy()
        copied_at = time.time_ns()
        steps = None
        try:
            if skip := self._reason_to_skip(worktree.branch):
                self._remarks.append(f"prepareWorktree skipped: {skip}")
                return "skipped"
            index, tracked = staleness.index_version(site.admin), status.tracked(site.admin, site.tree)
            steps = plan(site.tree, site.settings, self._task.config.settings.defaults, tracked)
            if not steps.steps:
                self._remarks.append("no lockfile was detected" if site.settings.prepare.detect else "no hook is set")
                if site.settings.prepare.detect:  # git may yet bring one
                    staleness.stamp(site.admin, steps.workdir, tracked, index)
                return "ready"
            self._left_out += steps.left_out
            spared.set_aside(worktree)
            self._install(
                steps, tracked, hook_variables(site.repo.path, site.tree, worktree.branch, self._task.worktree.id, port)
            )
            staleness.stamp(site.admin, steps.workdir, tracked, index)
            return "failed" if self._failures else "ready"
        except BaseException as error:
            self._failures.append(str(error))
            raise
        finally:
            commands = [one.command for one in steps.steps] if steps else []
            receipt.write(
                worktree,
                before,
                commands=commands,
                workdir=site.settings.workdir,
                copied=self._copied,
                copied_at=copied_at,
                handed_over=self._handed_over,
            )
            self._left_out += spared.reapply(worktree, installed=bool(commands) and not self._failures)

    def _reason_to_skip(self, branch: str | None) -> str:
        site = self._site
        if self._task.record.phase != "requested" and (tool := table.prepared_by(site.tree, site.settings.path)):
            return f"{tool.name} runs its own set-up"
        return reason_to_skip(site.settings, branch, self._task.opted_out)

    def _copy(self) -> None:
        site = self._site
        withheld.put_back(self._selection, site.tree, self._aside)  # the daemon may have died during a hook
        self._copied, failed = env_files.copy(self._selection, site.tree)
        self._left_out += self._selection.left_out + failed
        if self._copied:
            site.log.note(f"copied {text.some(self._copied, _MOST_NAMED)}")

    def _install(self, steps: Plan, tracked: list[Tracked], own_variables: dict[str, str]) -> None:
        site = self._site
        env = step.variables(site, steps.cwd)
        hide_secrets(site, env, self._selection.files)
        if site.settings.prepare.submodules and (source := self._selection.source):
            self._left_out += submodules.check_out(source, site.tree, site.admin, tracked, online=True)
        with dependency_links.removed(site, steps.workdir, tracked):
            self._execute(steps, steps.host, env | own_variables)
            if not self._use_spare(steps, env, own_variables, tracked):
                self._execute(steps, steps.hook, env | own_variables)
            if not self._failures:
                self._execute(steps, steps.after, env | own_variables)
        self._left_out += withheld.put_back(self._selection, site.tree, self._aside)

    def _execute(self, steps: Plan, command: Step | None, env: dict[str, str]) -> None:
        if command:
            result = self._result(steps, command, env)
            self._failures += [result.failure, *result.notes] if result.failure else []
            self._remarks += result.notes

    def _result(self, steps: Plan, command: Step, env: dict[str, str]) -> Result:
        with self._task.slot():
            self._vet()
            return step.run(self._site, command, steps.cwd, env, self._selection, self._aside)

    def _use_spare(self, steps: Plan, env: dict[str, str], own: dict[str, str], tracked: list[Tracked]) -> bool:
        site, files = self._site, self._selection.files
        if not (self._stock and steps.hook and is_warm(site.settings, steps)):
            return False
        try:
            wanted = recipe(site, steps, env, files, tracked)
            rest, self._handed_over = self._stock.shelf.hand_over(site, wanted, self._vetted, files)
            result = self._result(steps, Step("detected", rest), env | own) if rest else Result(None)
            if result.failure:
                raise Unusable(f"on top of it, {result.failure}")
        except Unusable as why:
            site.log.note(f"no spare was used: {why}")
            if site.settings.prepare.warm:  # someone who did not ask for spares need not hear of them
                self._remarks.append(f"no spare was used: {why}")
            return False
        self._remarks += [_FROM_SPARE, *result.notes]
        return True
