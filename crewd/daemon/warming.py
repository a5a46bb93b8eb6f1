"""The refill lane: keeps a repo's spares in step with its base, at a bounded rate."""

import shutil
import time

from msgspec import Struct

from crewd import folders
from crewd.daemon.crew import Crew
from crewd.daemon.keeper import Keeper, View
from crewd.errors import CrewdError
from crewd.git import provenance
from crewd.git.command import git
from crewd.prepare import env_files, environment, spare
from crewd.prepare.recipe import digest_files
from crewd.prepare.spare import Spare
from crewd.store import log

_BURST, _REBUILD_EVERY = 3, 120
_RETRY_AFTER = 3600
_OLDEST = 86400
"""Toolchains and unpinned dependencies change without anything here showing it."""


class _State(Struct):
    basis: tuple[object, ...] = ()
    seed: Spare | None = None
    """On a filesystem with reflinks: a copy that is never handed over, and that refills are cloned from."""
    failed_at: float | None = None
    allowance: float = _BURST
    counted_at: float = 0
    ref: str = ""


class Warmer:
    def __init__(self, crew: Crew) -> None:
        self._crew = crew
        self._states: dict[str, _State] = {}

    def refill(self, keeper: Keeper) -> None:
        state, view = self._states.setdefault(keeper.path, _State()), keeper.view
        if not (keeper.settings.prepare.warm and self._crew.config.prepare_enabled and view and view.base.tips):
            self.clear(keeper)
        elif not self._crew.paused:
            try:
                self._refill(keeper, view, state)
            except (CrewdError, OSError) as error:
                state.failed_at = time.monotonic()
                if keeper.stock.trouble != str(error) and not self._crew.stopping.is_set():
                    log.warning("no spare can be made", repo=keeper.path, error=str(error))
                keeper.stock.trouble = str(error)

    def clear(self, keeper: Keeper) -> None:
        keeper.stock.drop(lambda _: True)
        self._drop_seed(self._states.pop(keeper.path, _State()))

    def _drop_seed(self, state: _State) -> None:
        if state.seed:
            self._crew.janitor.chores.add(state.seed.folder)
        state.seed = None

    def _refill(self, keeper: Keeper, view: View, state: _State) -> None:
        settings, stock, repo, now = keeper.settings, keeper.stock, view.repo, time.monotonic()
        stock.drop(lambda old: now - old.built_at > _OLDEST)
        if state.seed and now - state.seed.built_at > _OLDEST:
            self._drop_seed(state)
        commit = _starting_point(view, state)
        copies = digest_files(repo.path, env_files.wanted(repo, settings, repo.path, repo.common))
        basis = (commit, settings, copies, environment.for_hook(settings))
        if basis != state.basis:
            state.allowance = min(_BURST, state.allowance + (now - state.counted_at) / _REBUILD_EVERY)
            state.counted_at = now
            if state.allowance < 1:
                self._crew.refills.add(keeper.path, (1 - state.allowance) * _REBUILD_EVERY)
                return
        elif len(stock.spares) >= settings.prepare.warm_spares or (
            state.failed_at and now - state.failed_at < _RETRY_AFTER
        ):
            return
        if shutil.disk_usage(spare.storage(settings)).free < settings.prepare.warm_min_free_gb * 1e9:
            self.clear(keeper)
            stock.trouble = f"less than {settings.prepare.warm_min_free_gb:g} GB is free"
            return
        if basis == state.basis and state.seed and (cloned := spare.clone(state.seed)):
            stock.add(cloned)
        else:
            moved, state.basis, state.failed_at = basis != state.basis, basis, None
            self._build(keeper, view, state, commit, moved)
        stock.trouble = ""
        self._crew.refills.add(keeper.path)

    def _build(self, keeper: Keeper, view: View, state: _State, commit: str, moved: bool) -> None:
        settings, stock = keeper.settings, keeper.stock
        state.allowance -= moved
        if provenance.foreign_commits(view.repo, view.base, commit):
            raise CrewdError("the base has commits that are neither on the repo's own remote nor made in this clone")
        checkout = spare.Checkout(view.repo, settings, self._crew.config.settings.defaults, commit, self._crew.stopping)
        built = None
        try:
            recipe = checkout.recipe()

            def stale(old: Spare) -> bool:
                return old.recipe != recipe or old.baked.commit not in ("", commit)

            stock.drop(stale)
            if state.seed and stale(state.seed):
                self._drop_seed(state)
            if len(stock.spares) < settings.prepare.warm_spares and not (state.seed and moved):
                built = checkout.build()
        finally:
            if built is None:
                folders.delete(checkout.folder)
        if built:
            self._drop_seed(state)
            state.seed = spare.clone(built)
            stock.add(built)
            log.info("spare ready", repo=keeper.path, commit=commit)


def _starting_point(view: View, state: _State) -> str:
    """Where the next worktree is likely to start: where the last one did, else the newer of local and remote."""
    tips = {
        ref: commit for ref, commit in view.base.tips.items() if not ref.startswith("refs/crewd/")
    } or view.base.tips
    remote, local = next(iter(tips.values())), next(reversed(tips.values()))
    latest = max(view.by_id.values(), key=lambda worktree: worktree.born, default=None)
    if remote != local and latest and latest.head in (remote, local) and time.time() - latest.born < 60:
        state.ref = next(ref for ref, commit in tips.items() if commit == latest.head)
    if remote == local or state.ref in tips:
        return tips.get(state.ref, local)
    return remote if git(view.repo.common, "rev-list", "-1", remote, f"^{local}") else local
