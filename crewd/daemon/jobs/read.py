"""The quick pass: read what git lists, and watch for it to change."""

import contextlib
import os
import threading
import time

from msgspec import structs

from crewd.collect import recovery
from crewd.config.roots import Roots
from crewd.daemon.jobs.context import Context
from crewd.daemon.repo.lifecycle import reads
from crewd.daemon.repo.orders import Failure, Read, Reading
from crewd.git import registry, view
from crewd.messages.errors import CrewdError
from crewd.store import records

_ABANDONED_AFTER = 60


def run(order: Read, context: Context, cancel: threading.Event) -> Reading:
    snapshot, path = order.snapshot, order.snapshot.settings.path
    repo, entries, troubles = None, None, dict[str, str]()
    with contextlib.suppress(CrewdError, OSError):  # `_read` reports it
        repo = view.own_repo(path) if order.recover else None
    if order.recover:
        entries, troubles = recovery.recover(path, repo, snapshot.entries, snapshot.running.keys() & snapshot.entries)
    try:
        reading, targets = _read(order) if snapshot.active else (Reading(Failure("it is not watched")), [])
    except (CrewdError, OSError) as error:
        reading, targets = Reading(Failure.of(error)), [f"{path}/.git/HEAD"]
    try:
        context.shared.watchers.watch(path, targets, lambda: context.post(reads.read_due))
    except OSError as error:
        reading = structs.replace(reading, watch_trouble=str(error))
    return structs.replace(reading, entries=entries, entry_troubles=troubles)


def _read(order: Read) -> tuple[Reading, list[str]]:
    settings = order.snapshot.settings
    memory = records.load(settings.path) if order.load_records else None
    now, roots = view.read_view(view.own_repo(settings.path), settings.base), Roots(settings)
    before = order.snapshot.view.worktrees if order.snapshot.view else {}
    for path, worktree in now.worktrees.items():
        if worktree != before.get(path) and not worktree.fault:
            registry.stamp(worktree.admin, worktree.id)
    unfinished = [known for admin in view.half_written(now) if (known := registry.identity(admin))]
    reading = Reading(
        view=now,
        memory=memory,
        managed=frozenset(worktree.id for path, worktree in now.worktrees.items() if roots.manages(path)),
        half_written=frozenset(id for id, _ in unfinished),
        read_again_after=min(_waits_for_git(now), default=None),
    )
    return reading, [*view.where_it_changes(now), *roots.to_watch(now.worktrees)]


def _waits_for_git(now: view.View) -> list[float]:
    """No event marks the end of `git worktree add`, so look again soon, and then less and less often."""
    waits = []
    for admin in view.half_written(now):
        with contextlib.suppress(FileNotFoundError):
            if (age := abs(time.time() - os.stat(admin).st_mtime)) < _ABANDONED_AFTER:
                waits.append(max(0.002, age / 2))
    return waits
