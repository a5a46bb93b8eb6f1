"""The refill lane: keeps a repo's spares in step with its base, at a bounded rate."""

import os
import shutil
import time
from collections.abc import Callable

from msgspec import Struct

from crewd.config.schema import RepoSettings
from crewd.daemon.crew import Crew
from crewd.daemon.keeper import Keeper, View
from crewd.files import folders, paths
from crewd.git import provenance
from crewd.git.command import git
from crewd.messages.errors import CrewdError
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
    root: str = ""

    def spend(self, now: float) -> float:
        """Use up one rebuild. If none is left, returns how long until there is one."""
        self.allowance = min(_BURST, self.allowance + (now - self.counted_at) / _REBUILD_EVERY)
        self.counted_at = now
        if self.allowance < 1:
            return (1 - self.allowance) * _REBUILD_EVERY
        self.allowance -= 1
        return 0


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
            if self._crew.keepers.get(keeper.path) is not keeper:  # the repo was removed during the build
                self._drop_seed(state)
                self.clear(keeper)

    def clear(self, keeper: Keeper) -> None:
        keeper.stock.drop(lambda _: True)
        self._drop_seed(self._states.pop(keeper.path, _State()))

    def _drop_seed(self, state: _State) -> None:
        if state.seed:
            self._crew.janitor.chores.add(state.seed.folder)
        state.seed = None

    def _drop(self, keeper: Keeper, state: _State, stale: Callable[[Spare], bool]) -> None:
        keeper.stock.drop(stale)
        if state.seed and stale(state.seed):
            self._drop_seed(state)

    def _refill(self, keeper: Keeper, view: View, state: _State) -> None:
        settings, stock, repo, now = keeper.settings, keeper.stock, view.repo, time.monotonic()
        place = spare.storage(settings, _likely_root(settings, view, state))
        self._drop(keeper, state, lambda old: now - old.built_at > _OLDEST or os.path.dirname(old.folder) != place)
        stock.drop(lambda _: len(stock.spares) > settings.prepare.warm_spares)
        if shutil.disk_usage(place).free < settings.prepare.warm_min_free_gb * 1e9:
            if stock.spares:  # freeing them may be enough to pass this check, so do not rebuild at once
                state.failed_at = now
            self._drop(keeper, state, lambda _: True)
            stock.trouble = f"less than {settings.prepare.warm_min_free_gb:g} GB is free"
            return
        commit = _starting_point(view, state)
        copies = digest_files(repo.path, env_files.wanted(repo, settings, repo.path, repo.common))
        basis = (commit, settings, copies, environment.for_hook(settings), place)
        if moved := basis != state.basis:
            if delay := state.spend(now):
                stock.trouble = "the base or the settings keep changing, so the next rebuild is delayed"
                self._crew.refills.add(keeper.path, delay)
                return
            state.basis, state.failed_at = basis, None
        elif len(stock.spares) >= settings.prepare.warm_spares:
            stock.trouble = ""
            return
        elif state.failed_at and now - state.failed_at < _RETRY_AFTER:
            return
        stock.trouble = ""
        if not moved and state.seed and (cloned := spare.clone(state.seed)):
            stock.add(cloned)
        else:
            self._build(keeper, view, state, commit, place, moved=moved)
        self._crew.refills.add(keeper.path)

    def _build(self, keeper: Keeper, view: View, state: _State, commit: str, place: str, *, moved: bool) -> None:
        settings, stock, defaults = keeper.settings, keeper.stock, self._crew.config.settings.defaults
        if provenance.foreign_commits(view.repo, view.base, commit):
            raise CrewdError("the base has commits that are neither on the repo's own remote nor made in this clone")
        checkout = spare.Checkout(view.repo, settings, defaults, commit, place, self._crew.stopping)
        built = None
        try:
            recipe = checkout.recipe()
            self._drop(keeper, state, lambda old: old.recipe != recipe or old.baked.commit not in ("", commit))
            # A seed that still fits is cloned on the next pass.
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


def _likely_root(settings: RepoSettings, view: View, state: _State) -> str:
    """Where the next worktree is likely to appear: where the last one did, else in the last root that is set."""
    roots = [os.path.realpath(root) for root in settings.roots()]
    used = [(tree.born, root) for tree in view.by_id.values() for root in roots if paths.within(tree.path, root)]
    if used:
        state.root = max(used)[1]
    return state.root if state.root in roots else roots[-1]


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
