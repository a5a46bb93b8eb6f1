"""The quick pass: read the registry, keep the records in step with it, and queue what follows."""

import contextlib
import os
import time

from crewd.collect.observe import Observer
from crewd.config.roots import Roots
from crewd.daemon import events
from crewd.daemon.crew import Crew
from crewd.daemon.keeper import Keeper, View
from crewd.git import base, locate, registry
from crewd.git.reader import reading
from crewd.git.verdicts import Verdicts
from crewd.messages.errors import CrewdError
from crewd.model import Repo, Worktree
from crewd.store import log, pins
from crewd.store.records import Record
from crewd.wire import UNDER_WAY

_SETTLE = 0.2
"""How long a sweep waits for a burst of changes to end, and stays out of a new hook's way."""


def notice(crew: Crew, keeper: Keeper) -> View | None:
    """None when the repo cannot be read; the reason is then among its warnings."""
    with keeper.notice_lock:
        before, view = keeper.view, None
        with keeper.guarding("cannot read the repo"):
            view = _read(crew, keeper)
            _reconcile(crew, keeper, view)
        keeper.view = view
        _watch(crew, keeper, view)
    with keeper.records.changed:
        keeper.records.changed.notify_all()
    if view and (before is None or (view.base, view.by_id) != (before.base, before.by_id)):
        crew.sweeps.add(keeper.path, _SETTLE if before else 0)
    if view and (before is None or view.base != before.base):
        crew.refills.add(keeper.path)
    return view


def _read(crew: Crew, keeper: Keeper) -> View:
    repo = locate.repo_at(keeper.path)
    if keeper.path not in (repo.path, repo.common):
        raise CrewdError(f"{keeper.path} is a linked worktree", f"name its repo, {repo.path}")
    if os.stat(repo.common).st_uid != os.getuid():
        raise CrewdError(f"{repo.common} belongs to another user")
    repo = Repo(keeper.path, repo.common)
    old = keeper.view if keeper.view and keeper.view.repo == repo else None
    if old is None:
        crew.janitor.take_over(repo)
    with reading(repo) as reader:
        worktrees = registry.worktrees(repo, reader)
        return View(
            repo=repo,
            base=base.find(repo, reader, keeper.settings.base),
            main_branch=registry.head_of(repo.common, reader)[0],
            by_id={worktree.id: worktree for worktree in worktrees},
            by_path={worktree.path: worktree for worktree in worktrees},
            verdicts=old.verdicts if old else Verdicts(repo),
            observer=old.observer if old else Observer(repo),
        )


def _watch(crew: Crew, keeper: Keeper, view: View | None) -> None:
    targets = [f"{keeper.path}/.git/HEAD"]
    if view:
        common = view.repo.common
        refs = [f"{common}/{ref}" for ref in view.base.refs if not ref.startswith(base.COPIES)]
        reftable = os.path.isdir(f"{common}/reftable")
        targets = [*keeper.settings.roots(), f"{common}/worktrees", *([f"{common}/reftable"] if reftable else refs)]
    with keeper.guarding("cannot watch; only the timed pass sees changes (see `crewctl doctor`)"):
        active = crew.keepers.get(keeper.path) is keeper
        crew.watchers.watch(keeper.path, targets if active else [], lambda: crew.notices.add(keeper.path))


def _reconcile(crew: Crew, keeper: Keeper, view: View) -> None:
    records, roots = keeper.records, Roots(keeper.settings)
    known = records.memory.worktrees
    present = {*view.by_id, *keeper.moving, *_being_written(crew, keeper, view)}
    for id, cancel in list(keeper.preparing.items()):
        if id not in present or (id in view.by_id and view.by_id[id].fault == "missing"):
            cancel.set()

    def described(worktree: Worktree) -> tuple[str, str | None, bool]:
        # An entry that is being written or deleted has no HEAD to go by.
        branch = worktree.branch or (known[worktree.id].branch if worktree.id in known and not worktree.head else None)
        return worktree.path, branch, roots.manages(worktree.path)

    gone = known.keys() - present
    changed = [
        worktree
        for worktree in view.by_id.values()
        if (record := known.get(worktree.id)) is None
        or (record.path, record.branch, record.managed) != described(worktree)
    ]
    if gone or changed or records.is_new or records.trouble or records.memory.base != view.base.commits:
        with records.editing() as memory:
            for id in gone:
                _forget(crew, keeper, id)
            for worktree in changed:
                record = known.get(worktree.id) or _welcome(keeper, worktree, described(worktree)[2])
                record.path, record.branch, record.managed = described(worktree)
                known[worktree.id] = record
            if memory.base and not set(view.base.commits) <= set(memory.base):
                log.info("base updated", repo=keeper.path, base=view.base.label)
                events.announce(crew, keeper, "base_updated")
            memory.base, records.is_new = view.base.commits, False
    for id, record in known.items():
        if record.state in UNDER_WAY and id not in keeper.preparing:
            crew.preparations.add((keeper.path, id))
    if records.memory.outbox:
        crew.events.add(keeper.path)


def _being_written(crew: Crew, keeper: Keeper, view: View) -> list[str]:
    """Ids of entries that git is in the middle of writing. No event marks the end of that, so look again soon."""
    ids = []
    for admin in set(registry.admins(view.repo)) - {worktree.admin for worktree in view.by_id.values()}:
        with contextlib.suppress(FileNotFoundError):
            if (age := abs(time.time() - os.stat(admin).st_mtime)) < 60:
                crew.notices.add(keeper.path, max(0.002, age / 2))
        if known := registry.identity(admin):
            ids.append(known[0])
    return ids


def _welcome(keeper: Keeper, worktree: Worktree, managed: bool) -> Record:
    new = managed and not (keeper.records.is_new and worktree.born < keeper.known_since)
    log.info("worktree found" if new else "worktree adopted" if managed else "worktree listed", worktree=worktree.path)
    return Record(worktree.path, worktree.branch, "queued" if new else "adopted", announced=not new)


def _forget(crew: Crew, keeper: Keeper, id: str) -> None:
    memory = keeper.records.memory
    record = memory.worktrees.pop(id)
    memory.tasks.pop(record.branch or "", None)
    with contextlib.suppress(OSError):
        pins.lift(id)
    log.info("worktree gone", worktree=record.path)
    if record.managed:
        events.announce(crew, keeper, "worktree_removed", keeper.variables(id, record))


def lookup(crew: Crew, path: str, *, fresh: bool = True) -> tuple[Keeper | None, Worktree | None]:
    """The repo and linked worktree that hold `path`. `fresh` does not wait for the watcher to fire."""
    folder = os.path.realpath(path) if not os.path.islink(path) or not _listed(crew, path) else path
    while True:
        if fresh and locate.git_dir_of(folder):
            repo = locate.repo_at(folder)
            if keeper := crew.keepers.get(repo.path) or crew.keepers.get(repo.common):
                notice(crew, keeper)
        if found := _listed(crew, folder):
            return found
        if folder in crew.keepers or folder == "/":
            return crew.keepers.get(folder), None
        folder = os.path.dirname(folder)


def _listed(crew: Crew, path: str) -> tuple[Keeper, Worktree] | None:
    for keeper in crew.keepers.values():
        if (view := keeper.view) and path in view.by_path:
            return keeper, view.by_path[path]
    return None
