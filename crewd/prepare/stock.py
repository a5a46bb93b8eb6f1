"""A repo's spares: how many to keep, when to build again, and which one a new worktree gets."""

import os
import shutil
import threading
import time
from collections.abc import Callable

from msgspec import Struct

from crewd.files import folders
from crewd.git import provenance
from crewd.git.command import git
from crewd.messages import text
from crewd.messages.errors import CrewdError
from crewd.prepare import duplicate, env_files, environment, handover, plan
from crewd.prepare.execute import Site
from crewd.prepare.forecast import Forecast, Order
from crewd.prepare.recipe import Recipe, digest_files, tools
from crewd.prepare.relocate import Unusable
from crewd.prepare.spare import Checkout, Spare, clone, storage
from crewd.store import log

_BURST, _REBUILD_EVERY = 3, 120
_RETRY_AFTER = 3600
_OLDEST = 86400
"""Toolchains and unpinned dependencies change without anything here showing it."""
_LATELY = 4 * 86400
"""A repo's last worktree must be this recent for it to get spares unasked. It spans a long weekend."""
_MOST_UNASKED, _ROOM_UNASKED = 4, 200_000_000
_BURST_LASTS = 0.5
"""Seconds for which a refill keeps out of the way after a new worktree, in case more follow."""


class Summary(Struct, frozen=True):
    ready: int
    wanted: int
    trouble: str
    size: int
    """The bytes that dropping them would free. With reflinks, an upper bound."""


class Stock:
    """One thread at a time refills, while any number hand over."""

    def __init__(self, discard: Callable[[str], None]) -> None:
        """`discard` is given each folder that is no longer needed."""
        self._discard = discard
        self._lock = threading.Lock()
        self._spares: list[Spare] = []
        self._seed: Spare | None = None
        """A spare that is never handed over. Others are copied from it, which is quicker than the hook."""
        self._trouble = ""
        self._wanted = 0
        self._copy_costs = _ROOM_UNASKED
        self._forecast = Forecast()
        self._basis: tuple[object, ...] = ()
        self._commit = ""
        self._watched: list[str] = []
        self._failures = 0
        self._retry_at = 0.0
        self._allowance: float = _BURST
        self._counted_at = 0.0
        self._asked_at = 0.0

    def summary(self) -> Summary | None:
        """None when the repo keeps no spares."""
        size = sum(spare.baked.own_bytes for spare in (*self._spares, self._seed) if spare)
        return Summary(len(self._spares), self._wanted, self._trouble, size) if self._wanted else None

    def clear(self) -> None:
        self._wanted, self._basis, self._trouble = 0, (), ""
        self._drop(lambda _: True)

    def refill(self, order: Order, cancel: threading.Event) -> float | None:
        """Make at most one spare. Returns the seconds after which to call again, if there is more to do."""
        if (quiet_in := self._asked_at + _BURST_LASTS - time.monotonic()) > 0:
            return quiet_in
        try:
            return self._refill(order, cancel)
        except (CrewdError, OSError) as error:
            if not cancel.is_set():
                if self._trouble != str(error):
                    log.warning("no spare can be made", repo=order.repo.path, error=str(error))
                self._trouble = str(error)
                self._retry_at = time.monotonic() + _RETRY_AFTER * 2**self._failures
                self._failures += 1
            return None

    def _refill(self, order: Order, cancel: threading.Event) -> float | None:
        settings, repo, now = order.settings, order.repo, time.monotonic()
        programs = _programs_if_wanted(order)
        if programs is None:
            self.clear()
            return None
        self._count_wanted(order)
        place = storage(settings, self._forecast.root(order))
        self._drop(lambda old: time.time() - old.built_at > _OLDEST or os.path.dirname(old.folder) != place)
        while surplus := self._take(lambda _: len(self._spares) > self._wanted):
            self._discard(surplus.folder)
        if shutil.disk_usage(place).free < settings.prepare.warm_min_free_gb * 1e9:
            if self._spares or self._seed:  # freeing them may be enough to pass this check, so do not rebuild at once
                self._retry_at = now + _RETRY_AFTER
            self._drop(lambda _: True)
            self._trouble = f"less than {settings.prepare.warm_min_free_gb:g} GB is free"
            return None
        commit = self._forecast.commit(order)
        copies = env_files.select(repo, settings, repo.path, repo.common)
        basis = (settings, digest_files(copies.source, copies.files), environment.for_hook(settings), tools(programs))
        if moved := (*basis, place) != self._basis or self._is_affected_by(order, commit):
            if delay := self._spend(now):
                self._trouble = "the base or the settings keep changing, so the next rebuild is delayed"
                return delay
            self._basis, self._watched, self._failures, self._retry_at = (*basis, place), [], 0, 0
        self._commit = commit
        if not moved and now < self._retry_at:
            return None
        self._trouble = ""
        if moved or not (self._seed or len(self._spares) >= self._wanted):
            self._build(order, cancel, commit, place)
        elif self._seed and len(self._spares) < self._wanted:
            self._add(clone(self._seed, cancel))
        else:
            return None
        return 0

    def _count_wanted(self, order: Order) -> None:
        """Unasked, a detected install gets enough for a burst of worktrees, as far as copies are cheap."""
        affordable = max(1, min(_MOST_UNASKED, _ROOM_UNASKED // max(1, self._copy_costs)))
        self._wanted = order.settings.prepare.warm_spares or affordable

    def _is_affected_by(self, order: Order, commit: str) -> bool:
        if commit == self._commit:
            return False
        if any(spare.baked.commit for spare in (*self._spares, self._seed) if spare):
            return True
        try:
            return bool(git(order.repo.common, "diff-tree", "-r", self._commit, commit, "--", *self._watched))
        except CrewdError:  # the old commit has been pruned
            return True

    def _build(self, order: Order, cancel: threading.Event, commit: str, place: str) -> None:
        if provenance.foreign_commits(order.repo, order.base, commit):
            raise CrewdError("the base has commits that are neither on the repo's own remote nor made in this clone")
        checkout = Checkout(order.repo, order.settings, order.defaults, commit, place, cancel)
        built = None
        try:
            recipe = checkout.recipe()
            self._drop(lambda old: old.recipe != recipe or old.baked.commit not in ("", commit) or bool(old.also_read))
            if not self._seed and len(self._spares) < self._wanted:
                built = checkout.build()
        finally:
            self._watched = checkout.watched
            if built is None:
                folders.delete(checkout.folder)
        if built is None:
            return
        log.info("spare ready", repo=order.repo.path, commit=commit)
        self._copy_costs = built.baked.own_bytes if built.detected else _ROOM_UNASKED
        if built.detected or duplicate.has_reflinks(built.folder):
            self._seed = built
        else:
            self._add(built)

    def _spend(self, now: float) -> float:
        """Use up one rebuild. If none is left, returns how long until there is one."""
        self._allowance = min(_BURST, self._allowance + (now - self._counted_at) / _REBUILD_EVERY)
        self._counted_at = now
        if self._allowance < 1:
            return (1 - self._allowance) * _REBUILD_EVERY
        self._allowance -= 1
        return 0

    def _add(self, spare: Spare) -> None:
        with self._lock:
            self._spares = [*self._spares, spare]

    def _take(self, fits: Callable[[Spare], bool]) -> Spare | None:
        with self._lock:
            spare = next(filter(fits, self._spares), None)
            self._spares = [other for other in self._spares if other is not spare]
        return spare

    def _drop(self, stale: Callable[[Spare], bool]) -> None:
        if (seed := self._seed) and stale(seed):
            self._seed = None
            self._discard(seed.folder)
        while spare := self._take(stale):
            self._discard(spare.folder)

    def hand_over(self, site: Site, wanted: Recipe, head: str | None, env_files: list[str]) -> tuple[str, list[str]]:
        """Move a spare's output into the worktree, or raise `Unusable` with the worktree untouched.

        Returns the command that is left to run, if any, and the paths that were moved in.
        """
        self._asked_at = time.monotonic()
        spare = self._take(lambda spare: spare.recipe == wanted)
        try:
            like = spare or self._seed_for(wanted)
            handover.check(site, like, head, env_files)
            spare = spare or self._copy(like, site.cancel)
            moves = handover.moves(site, spare)
        except BaseException:
            if spare:
                self._add(spare)
            raise
        try:
            handover.move(site, spare, moves)
        finally:
            self._asked_at = time.monotonic()
            self._discard(spare.folder)
        return spare.own_part, moves

    def _seed_for(self, wanted: Recipe) -> Spare:
        if (seed := self._seed) and seed.recipe == wanted:
            return seed
        for other in (*self._spares, seed):
            if other and (differences := other.recipe.differences(wanted)):
                raise Unusable(f"the spare has other {text.some(differences, 7)}")
        raise Unusable(self._trouble or "no spare is ready")

    def _copy(self, seed: Spare, cancel: threading.Event) -> Spare:
        try:
            copy = clone(seed, cancel)
        except OSError as error:
            raise Unusable(f"the spare cannot be copied: {error.strerror}") from None
        if self._seed is not seed:  # it was dropped meanwhile, so the copy may lack files
            self._discard(copy.folder)
            raise Unusable("no spare is ready")
        return copy


def _programs_if_wanted(order: Order) -> list[str] | None:
    """The programs that a detected install runs on. None when the repo is to have no spares."""
    prepare = order.settings.prepare
    latest = max([order.last_new_worktree, *(worktree.born for worktree in order.worktrees)])
    unasked = prepare.warm is None and prepare.detect and time.time() - latest < _LATELY
    if not (order.base.tips and (prepare.warm or unasked)):
        return None
    try:
        expected = plan.for_repo(order.repo, order.settings, order.defaults)
    except CrewdError:  # the main checkout is only a guide; a build reports what is wrong with the base
        return [] if prepare.warm else None
    programs = [name for install in expected.installs for name in install.manager.programs]
    return programs if plan.is_warm(order.settings, expected) else None
