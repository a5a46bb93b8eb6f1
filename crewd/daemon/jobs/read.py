"""The quick pass: read what git lists, and watch for it to change."""

from msgspec import Struct, structs

from crewd.collect import recovery
from crewd.config import load
from crewd.config.roots import Roots
from crewd.daemon.jobs.job import Context, Job
from crewd.daemon.repo.state import Sweep
from crewd.git import view
from crewd.git.view import View
from crewd.messages.errors import CrewdError
from crewd.store import records


class Reading(Struct, frozen=True):
    view: View | None = None
    trouble: str = ""
    memory: records.Memory | None = None
    managed: frozenset[str] = frozenset()
    half_written: frozenset[str] = frozenset()
    """Ids of worktrees that git is in the middle of adding."""
    read_again_after: float | None = None
    watch_trouble: str = ""
    trash: recovery.Recovered | None = None


class Read(Job[Reading], frozen=True):
    load_records: bool
    recover: bool
    sweeps: tuple[Sweep, ...]

    def run(self, context: Context) -> Reading:
        snapshot, path = context.snapshot, context.snapshot.settings.path
        trash = recovery.recover(path, snapshot.entries, snapshot.running) if self.recover else None
        try:
            reading, targets = self._read(context) if snapshot.active else (Reading(), [])
        except (CrewdError, OSError) as error:
            is_dropped_quietly = path in snapshot.config.discovered and not load.still_exists(path)
            reading, targets = Reading(trouble="" if is_dropped_quietly else str(error)), [f"{path}/.git/HEAD"]
        watch_trouble = context.shared.watchers.watch(path, targets, lambda: context.wish("read"))
        return structs.replace(reading, trash=trash, watch_trouble=watch_trouble)

    def _read(self, context: Context) -> tuple[Reading, list[str]]:
        snapshot, settings = context.snapshot, context.snapshot.settings
        memory = records.load(settings.path) if self.load_records else None
        now, roots = view.read_view(view.own_repo(settings.path), settings.base), Roots(settings)
        view.stamp_the_changed(now, snapshot.view)
        managed = frozenset(worktree.id for path, worktree in now.worktrees.items() if roots.manages(path))
        targets = [f"{now.repo.common}/worktrees", *roots.to_watch(now.worktrees)]
        # On Linux each watch is a thread, so the base is watched only while something depends on it.
        keeps_spares = settings.prepare.warm or context.caches.stock.summary()
        if now.worktrees or keeps_spares or snapshot.scope().hooks("base_updated"):
            targets += view.where_the_base_moves(now)
        return Reading(now, "", memory, managed, *view.half_written(now)), targets
