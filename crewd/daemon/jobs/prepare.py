"""Preparing one worktree, once its checkout is whole."""

import contextlib
import threading
import time
from collections.abc import Iterator

from crewd.daemon.jobs.context import Context
from crewd.daemon.repo.lifecycle import preparations
from crewd.daemon.repo.orders import Prepare
from crewd.files import dotgit
from crewd.git import registry
from crewd.prepare import checkout, plan, ports
from crewd.prepare.execute import Site
from crewd.prepare.preparation import Outcome, Preparation
from crewd.store.hook_log import HookLog
from crewd.tools import table


def run(order: Prepare, context: Context, cancel: threading.Event) -> Outcome | None:
    """None has it tried again."""
    worktree, record, shared = order.tree.worktree, order.tree.record, context.shared
    config, settings, requested = order.snapshot.config, order.snapshot.settings, record.phase == "requested"
    if not checkout.is_whole(worktree, trust=requested):
        # Polled: a watch on each new admin directory would cost a thread, and report the rename late.
        cancel.wait(min(2, max(0.002, (time.time() - worktree.born) / 20)))
        return None

    def admit(branch: str | None) -> int:
        with shared.ports_lock:
            port = record.port or ports.allocate(worktree.id, shared.taken_ports())
            context.send(preparations.admitted, worktree.id, branch, port)
        return port

    def reason_to_skip(branch: str | None) -> str:
        if not requested and (tool := table.prepared_by(worktree.path, settings.path)):
            return f"{tool.name} runs its own set-up"
        return plan.reason_to_skip(settings, branch, order.snapshot.tasks.get(branch or "", False))

    @contextlib.contextmanager
    def slot() -> Iterator[None]:
        with shared.hook_slots.one_of(config.settings.max_hooks, cancel):
            context.send(preparations.hook_began, worktree.id)
            yield

    registry.stamp(worktree.admin, worktree.id)
    if not config.prepare_enabled:
        admit(worktree.branch)
        return Outcome("skipped", "WORKTREE_BOOTSTRAP=0 is set")
    if worktree.fault and worktree.checked_out:
        dotgit.mend(worktree.admin)  # a hook may have rewritten it before the machine went down
    site = Site(order.view.repo, settings, worktree.path, worktree.admin, HookLog(worktree.path), cancel)
    stock = None if requested else context.stock
    defaults = config.settings.defaults
    outcome = Preparation(site, defaults, worktree.id, reason_to_skip, record.released, stock, admit, slot).run()
    return None if outcome.state == "failed" and cancel.is_set() else outcome
