"""The preparation lane: waits for a checkout to finish, runs its preparation once, and records the outcome."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator

from crewd.daemon import events
from crewd.daemon.crew import Crew
from crewd.daemon.keeper import Keeper
from crewd.files import dotgit
from crewd.git import registry
from crewd.model import Repo, Worktree
from crewd.prepare import plan, ports
from crewd.prepare.execute import Site
from crewd.prepare.preparation import Outcome, Preparation
from crewd.store import log
from crewd.store.hook_log import HookLog
from crewd.store.records import Record
from crewd.wire import UNDER_WAY


def prepare(crew: Crew, keeper: Keeper, id: str) -> None:
    with keeper.notice_lock:
        view, record = keeper.view, keeper.record(id)
    worktree = view.by_id.get(id) if view else None
    if not (view and worktree and record) or record.state not in UNDER_WAY or worktree.fault in ("missing", "symlink"):
        return
    if crew.paused and not record.asked:
        return
    if not registry.is_checked_out(worktree.admin):
        # Polled: a watch on each new admin directory would cost a thread, and report the rename late.
        crew.preparations.add((keeper.path, id), min(2, max(0.002, (time.time() - worktree.born) / 20)))
        return
    cancel = threading.Event()
    with keeper.records.changed:
        keeper.preparing[id] = cancel
    try:
        outcome = _run(crew, keeper, view.repo, worktree, record, cancel)
    except Exception as error:
        log.bug(worktree=worktree.path)
        outcome = Outcome("failed", f"unexpected {error!r}")
    with keeper.records.editing():
        del keeper.preparing[id]
        if outcome.state == "failed" and (cancel.is_set() or crew.stopping.is_set()):
            record.state = "queued"
            log.info("preparation stopped", worktree=worktree.path)
            return
        record.state, record.detail, record.asked, record.stripped = outcome.state, outcome.detail, False, False
        record.copied = (outcome.copied or record.copied)[:20]
        report = log.warning if outcome.state in ("failed", "held") else log.info
        report(f"preparation {outcome.state}", worktree=worktree.path, detail=outcome.detail)
        if outcome.state != "held":
            variables = keeper.variables(id, record) | {"CREWD_PREPARE_STATE": outcome.state}
            events.announce(crew, keeper, "worktree_prepared", variables)
    crew.sweeps.add(keeper.path, 0.2)
    crew.refills.add(keeper.path, 0.2)


def reason_to_skip(keeper: Keeper, branch: str | None) -> str:
    return plan.reason_to_skip(keeper.settings, branch, keeper.records.memory.tasks.get(branch or "", False))


def taken_ports(crew: Crew) -> set[int]:
    return {
        record.port for keeper in crew.keepers.values() for record in list(keeper.records.memory.worktrees.values())
    }


def _run(
    crew: Crew, keeper: Keeper, repo: Repo, worktree: Worktree, record: Record, cancel: threading.Event
) -> Outcome:
    def admit(branch: str | None) -> int:
        with crew.ports_lock:
            if not record.port:
                record.port = ports.allocate(worktree.id, taken_ports(crew))
        with keeper.records.editing():
            record.branch = branch  # the record can date from before git wrote HEAD
            if not record.announced:
                record.announced = True
                events.announce(crew, keeper, "worktree_created", keeper.variables(worktree.id, record))
        return record.port

    @contextlib.contextmanager
    def slot() -> Iterator[None]:
        with crew.hook_slot(cancel):
            if record.state != "running":
                record.state = "running"
                log.info("preparation started", worktree=worktree.path)
            yield

    if not crew.config.prepare_enabled:
        admit(worktree.branch)
        return Outcome("skipped", "WORKTREE_BOOTSTRAP=0 is set")
    if crew.stopping.is_set():
        cancel.set()
    if worktree.fault and worktree.checked_out:
        dotgit.mend(worktree.admin)  # a hook may have rewritten it before the machine went down
    site = Site(repo, keeper.settings, worktree.path, worktree.admin, HookLog(worktree.path), cancel)
    stock = keeper.stock if keeper.settings.prepare.warm and not record.asked else None
    defaults = crew.config.settings.defaults
    return Preparation(
        site, defaults, worktree.id, lambda branch: reason_to_skip(keeper, branch), record.released, stock, admit, slot
    ).run()


def ask(crew: Crew, keeper: Keeper, id: str, *, vouch_for: str | None = None) -> None:
    """Queue a preparation. `vouch_for` is the user's word for a commit, given with `crewctl prepare`."""
    with keeper.records.editing():
        if (record := keeper.record(id)) and id not in keeper.preparing:
            record.state, record.detail, record.asked = "queued", "", vouch_for is not None
            record.released = vouch_for or record.released
    crew.preparations.add((keeper.path, id))


def wait(crew: Crew, keeper: Keeper, id: str, timeout: float, hung_up: Callable[[], bool]) -> Record | None:
    """The record once preparation has ended or time is up; None if the worktree has gone."""
    deadline = time.monotonic() + timeout
    with keeper.records.changed:
        while (record := keeper.record(id)) and record.state in UNDER_WAY:
            view = keeper.view
            if view and id in view.by_id and view.by_id[id].fault == "missing":
                return None
            if time.monotonic() >= deadline or hung_up() or crew.keepers.get(keeper.path) is not keeper:
                break
            keeper.records.changed.wait(min(1, deadline - time.monotonic()))
        return record
