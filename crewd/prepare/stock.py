"""How many spares a repo keeps, and when to build again."""

import os
import shutil
import threading
import time
from collections.abc import Callable

from crewd.config.schema import RepoSettings
from crewd.files import folders
from crewd.git import provenance
from crewd.git.command import git
from crewd.messages.errors import CrewdError
from crewd.prepare import duplicate, env_files, environment, plan
from crewd.prepare.demand import Demand, Guess
from crewd.prepare.recipe import digest_files, tools
from crewd.prepare.shelf import Shelf
from crewd.prepare.spare import Checkout, clone, storage
from crewd.store import log
from crewd.wire import replies

_BURST, _REBUILD_EVERY = 3, 120
_RETRY_AFTER = 3600
_OLDEST = 86400
"""Unpinned dependencies, and a written hook's toolchains, change without anything here showing it."""
_LATELY = 4 * 86400
"""A repo's last worktree must be this recent for it to get spares unasked. It spans a long weekend."""
_MOST_UNASKED, _ROOM_UNASKED = 4, 200_000_000
_MOST_COPIES_WATCHED = 20
_BURST_LASTS = 0.5
"""Seconds for which a refill keeps out of the way after a new worktree, in case more follow."""


class Stock:
    def __init__(self, discard: Callable[[str], None]) -> None:
        """`discard` is given each folder that is no longer needed."""
        self.shelf = Shelf(discard)
        self._wanted = 0
        self._copy_costs = _ROOM_UNASKED
        self._guess = Guess()
        self._basis: tuple[object, ...] = ()
        """All but the commit that the last build went by."""
        self._commit = ""
        self._watched: list[str] = []
        """Pathspecs for what a commit after `_commit` must touch to need a rebuild."""
        self._failures = 0
        self._retry_at = 0.0
        self._allowance: float = _BURST
        self._counted_at = 0.0
        self._settled_on: tuple[object, ...] = ()
        """The outlook at the last refill that left nothing to do."""
        self._place = ""
        self._copied_files: list[str] = []

    def summary(self) -> replies.Spares | None:
        """None when the repo keeps no spares."""
        if not self._wanted:
            return None
        size = sum(spare.baked.own_bytes for spare in self.shelf.everything())
        return {"ready": len(self.shelf.ready), "wanted": self._wanted, "detail": self.shelf.trouble, "size": size}

    def clear(self) -> None:
        self._settled_on = ()
        self._keep_none()

    def _keep_none(self) -> None:
        self._wanted, self._basis, self.shelf.trouble = 0, (), ""
        self.shelf.drop(lambda _: True)

    def refill(self, demand: Demand, cancel: threading.Event) -> float | None:
        """Make at most one spare. Returns the seconds after which to call again, if there is more to do."""
        if (quiet_in := self.shelf.asked_at + _BURST_LASTS - time.monotonic()) > 0:
            return quiet_in
        if (outlook := self._outlook(demand)) == self._settled_on:
            return None
        self._settled_on = outlook
        try:
            if (again_after := self._refill(demand, cancel)) is not None:
                self._settled_on = ()
            return again_after
        except (CrewdError, OSError) as error:
            if cancel.is_set():
                self._settled_on = ()
            else:
                if self.shelf.trouble != str(error):
                    log.warning("no spare can be made", repo=demand.repo.path, error=str(error))
                self.shelf.trouble = str(error)
                self._retry_at = time.monotonic() + _RETRY_AFTER * 2**self._failures
                self._failures += 1
            return None

    def _outlook(self, demand: Demand) -> tuple[object, ...]:
        """What a refill goes by, as far as that shows without running git. The rest is looked at once an hour."""
        watched = [f"{demand.repo.common}/index", *self._copied_files]
        return (
            (demand.settings, demand.defaults, demand.base, demand.last_new_worktree, self.shelf.asked_at),
            [os.path.exists(file) and os.stat(file).st_mtime_ns for file in watched],
            os.path.isdir(self._place) and disk_is_low(self._place, demand.settings),
            time.time() // _RETRY_AFTER,
        )

    def _refill(self, demand: Demand, cancel: threading.Event) -> float | None:
        settings, repo, now = demand.settings, demand.repo, time.monotonic()
        programs = _programs_if_wanted(demand)
        if programs is None:
            self._keep_none()
            return None
        self._count_wanted(demand)
        place = self._place = storage(settings, self._guess.root(demand))
        self.shelf.drop(lambda old: time.time() - old.built_at > _OLDEST or os.path.dirname(old.folder) != place)
        self.shelf.drop(lambda old: not os.path.isdir(old.tree))  # `git clean` reaches those beside the worktrees
        self.shelf.keep_at_most(self._wanted)
        if disk_is_low(place, settings):
            # Freeing them may be enough to pass this check, so do not rebuild at once.
            if self.shelf.everything():
                self._retry_at = now + _RETRY_AFTER
            self.shelf.drop(lambda _: True)
            self.shelf.trouble = f"less than {settings.prepare.warm_min_free_gb:g} GB is free"
            return None
        commit = self._guess.commit(demand)
        copies = env_files.select(repo, settings, repo.path, repo.common)
        self._copied_files = [f"{copies.source}/{path}" for path in copies.files[:_MOST_COPIES_WATCHED]]
        basis = (settings, digest_files(copies.source, copies.files), environment.for_hook(settings), tools(programs))
        if moved := (*basis, place) != self._basis or self._is_affected_by(demand, commit):
            if delay := self._spend(now):
                self.shelf.trouble = "the base or the settings keep changing, so the next rebuild is delayed"
                return delay
            self._basis, self._watched, self._failures, self._retry_at = (*basis, place), [], 0, 0
        self._commit = commit
        if not moved and now < self._retry_at:
            return None
        self.shelf.trouble = ""
        if moved or not (self.shelf.seed or len(self.shelf.ready) >= self._wanted):
            self._build(demand, cancel, commit, place)
        elif self.shelf.seed and len(self.shelf.ready) < self._wanted:
            self.shelf.add(clone(self.shelf.seed, cancel))
        else:
            return None
        return 0

    def _count_wanted(self, demand: Demand) -> None:
        """Unasked, a detected install gets enough for a burst of worktrees, as far as copies are cheap."""
        affordable = max(1, min(_MOST_UNASKED, _ROOM_UNASKED // max(1, self._copy_costs)))
        self._wanted = demand.settings.prepare.warm_spares or affordable

    def _is_affected_by(self, demand: Demand, commit: str) -> bool:
        if commit == self._commit:
            return False
        if any(spare.baked.commit for spare in self.shelf.everything()):
            return True
        try:
            return bool(git(demand.repo.common, "diff-tree", "-r", self._commit, commit, "--", *self._watched))
        except CrewdError:  # the old commit has been pruned
            return True

    def _build(self, demand: Demand, cancel: threading.Event, commit: str, place: str) -> None:
        if provenance.foreign_commits(demand.repo, demand.base, commit):
            raise CrewdError("the base has commits that are neither on the repo's own remote nor made in this clone")
        checkout = Checkout(demand.repo, demand.settings, demand.defaults, commit, place, cancel)
        built = None
        try:
            recipe = checkout.recipe()
            self.shelf.drop(
                lambda old: old.recipe != recipe or old.baked.commit not in ("", commit) or bool(old.also_read)
            )
            if not self.shelf.seed and len(self.shelf.ready) < self._wanted:
                built = checkout.build()
        finally:
            self._watched = checkout.watched
            if built is None:
                folders.delete(checkout.folder)
        if built is None:
            return
        log.info("spare ready", repo=demand.repo.path, commit=commit)
        self._copy_costs = built.baked.own_bytes if built.detected else _ROOM_UNASKED
        if built.detected or duplicate.has_reflinks(built.folder):
            self.shelf.seed = built
        else:
            self.shelf.add(built)

    def _spend(self, now: float) -> float:
        """Use up one rebuild. If none is left, returns how long until there is one."""
        self._allowance = min(_BURST, self._allowance + (now - self._counted_at) / _REBUILD_EVERY)
        self._counted_at = now
        if self._allowance < 1:
            return (1 - self._allowance) * _REBUILD_EVERY
        self._allowance -= 1
        return 0


def disk_is_low(place: str, settings: RepoSettings) -> bool:
    return shutil.disk_usage(place).free < settings.prepare.warm_min_free_gb * 1e9


def _programs_if_wanted(demand: Demand) -> list[str] | None:
    """The programs that a detected install runs on. None when the repo is to have no spares."""
    prepare = demand.settings.prepare
    latest = max([demand.last_new_worktree, *(worktree.born for worktree in demand.worktrees)])
    unasked = prepare.warm is None and prepare.detect and time.time() - latest < _LATELY
    if not (demand.base.tips and (prepare.warm or unasked)):
        return None
    try:
        expected = plan.for_repo(demand.repo, demand.settings, demand.defaults)
    except CrewdError:  # the main checkout is only a guide; a build reports what is wrong with the base
        return [] if prepare.warm else None
    programs = [name for install in expected.installs for name in install.manager.programs]
    return programs if plan.is_warm(demand.settings, expected) else None
