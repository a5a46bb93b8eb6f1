"""Bringing a worktree back from the trash, pinned."""

import threading

from crewd.collect import restore
from crewd.config.roots import Roots
from crewd.daemon.jobs.context import Context
from crewd.daemon.repo.orders import Restore, Restored
from crewd.git import registry
from crewd.git.reader import reading
from crewd.messages.errors import CrewdError
from crewd.store import pins


def run(order: Restore, context: Context, cancel: threading.Event) -> Restored:
    restore.check_free(order.entry)
    if order.pin:
        pins.place(order.entry.worktree_id)  # first, so that a crash cannot leave it back but unpinned
    entry, missing = restore.restore(order.entry)
    with reading(entry.repo) as reader:
        worktree = registry.read(entry.live_admin, reader)
    if worktree is None:
        raise CrewdError(f"{entry.path} was removed again while it was being restored")
    if order.pin and worktree.id != entry.worktree_id:
        pins.place(worktree.id)
        pins.lift(entry.worktree_id)
    port = 0 if entry.port in context.shared.taken_ports() else entry.port
    return Restored(worktree, port, Roots(order.snapshot.settings).manages(worktree.path), missing)
