"""The quick pass: read what git lists, and watch for it to change."""

import contextlib
import threading

from msgspec import structs

from crewd.collect import recovery
from crewd.config import load
from crewd.config.roots import Roots
from crewd.daemon.jobs.context import Context
from crewd.daemon.repo.lifecycle import reads
from crewd.daemon.repo.orders import Failure, Read, Reading
from crewd.git import registry, view
from crewd.messages.errors import CrewdError
from crewd.store import records


def run(order: Read, context: Context, cancel: threading.Event) -> Reading:
    snapshot, path = order.snapshot, order.snapshot.settings.path
    repo, entries, troubles = None, None, dict[str, str]()
    with contextlib.suppress(CrewdError, OSError):  # `_read` reports it
        repo = view.own_repo(path) if order.recover else None
    if order.recover:
        entries, troubles = recovery.recover(path, repo, snapshot.entries, snapshot.running.keys() & snapshot.entries)
    try:
        reading, targets = _read(order, context) if snapshot.active else (Reading(Failure("it is not watched")), [])
    except (CrewdError, OSError) as error:
        is_dropped_quietly = path in snapshot.config.discovered and not load.still_exists(path)
        reading, targets = Reading(Failure("") if is_dropped_quietly else Failure.of(error)), [f"{path}/.git/HEAD"]
    try:
        context.shared.watchers.watch(path, targets, lambda: context.post(reads.read_due))
    except OSError as error:
        reading = structs.replace(reading, watch_trouble=str(error))
    return structs.replace(reading, entries=entries, entry_troubles=troubles)


def _read(order: Read, context: Context) -> tuple[Reading, list[str]]:
    settings = order.snapshot.settings
    memory = records.load(settings.path) if order.load_records else None
    now, roots = view.read_view(view.own_repo(settings.path), settings.base), Roots(settings)
    before = order.snapshot.view.worktrees if order.snapshot.view else {}
    for path, worktree in now.worktrees.items():
        if worktree != before.get(path) and not worktree.fault:
            registry.stamp(worktree.admin, worktree.id)
    managed = frozenset(worktree.id for path, worktree in now.worktrees.items() if roots.manages(path))
    targets = [f"{now.repo.common}/worktrees", *roots.to_watch(now.worktrees)]
    # On Linux each watch is a thread, so the base is watched only while something depends on it.
    if (
        now.worktrees
        or settings.prepare.warm
        or context.stock.summary()
        or order.snapshot.scope().hooks("base_updated")
    ):
        targets += view.where_the_base_moves(now)
    return Reading(now, memory, managed, *view.half_written(now)), targets
