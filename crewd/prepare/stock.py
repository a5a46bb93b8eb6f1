"""A repo's ready spares, and handing one over to a new worktree."""

import os
import shutil
import threading
import time
from collections.abc import Callable, Iterator

from msgspec import Struct

from crewd.files import folders
from crewd.git import provenance, status
from crewd.git.command import git
from crewd.messages import text
from crewd.messages.errors import CrewdError
from crewd.prepare import env_files, environment, relocate
from crewd.prepare.execute import Site
from crewd.prepare.forecast import Forecast, Order
from crewd.prepare.recipe import Recipe, digest_files
from crewd.prepare.relocate import Unusable
from crewd.prepare.spare import Checkout, Spare, clone, storage
from crewd.store import log

_BURST, _REBUILD_EVERY = 3, 120
_RETRY_AFTER = 3600
_OLDEST = 86400
"""Toolchains and unpinned dependencies change without anything here showing it."""


class Summary(Struct, frozen=True):
    ready: int
    wanted: int
    trouble: str
    folders: tuple[str, ...]


class Stock:
    def __init__(self, discard: Callable[[str], None]) -> None:
        """`discard` is given each folder that is no longer needed."""
        self._discard = discard
        self._lock = threading.Lock()
        self.spares: list[Spare] = []
        self.trouble = ""
        self._wanted = 0
        self._forecast = Forecast()
        self._basis: tuple[object, ...] = ()
        self._seed: Spare | None = None
        self._failed_at: float | None = None
        self._allowance: float = _BURST
        self._counted_at = 0.0

    def summary(self) -> Summary | None:
        """None when the repo keeps no spares."""
        places = tuple(spare.folder for spare in (*self.spares, self._seed) if spare)
        return Summary(len(self.spares), self._wanted, self.trouble, places) if self._wanted else None

    def clear(self) -> None:
        self._wanted, self._basis, self.trouble = 0, (), ""
        self._drop_with_seed(lambda _: True)

    def refill(self, order: Order, cancel: threading.Event) -> float | None:
        """Make at most one spare. Returns the seconds after which to call again, if there is more to do."""
        if not (order.settings.prepare.warm and order.base.tips):
            self.clear()
            return None
        self._wanted = order.settings.prepare.warm_spares
        try:
            return self._refill(order, cancel)
        except (CrewdError, OSError) as error:
            if not cancel.is_set():
                if self.trouble != str(error):
                    log.warning("no spare can be made", repo=order.repo.path, error=str(error))
                self._failed_at, self.trouble = time.monotonic(), str(error)
            return None

    def _refill(self, order: Order, cancel: threading.Event) -> float | None:
        settings, repo, now = order.settings, order.repo, time.monotonic()
        place = storage(settings, self._forecast.root(order))
        self._drop_with_seed(lambda old: now - old.built_at > _OLDEST or os.path.dirname(old.folder) != place)
        self.drop(lambda _: len(self.spares) > self._wanted)
        if shutil.disk_usage(place).free < settings.prepare.warm_min_free_gb * 1e9:
            if self.spares:  # freeing them may be enough to pass this check, so do not rebuild at once
                self._failed_at = now
            self._drop_with_seed(lambda _: True)
            self.trouble = f"less than {settings.prepare.warm_min_free_gb:g} GB is free"
            return None
        commit = self._forecast.commit(order)
        copies = digest_files(repo.path, env_files.wanted(repo, settings, repo.path, repo.common))
        basis = (commit, settings, copies, environment.for_hook(settings), place)
        if moved := basis != self._basis:
            if delay := self._spend(now):
                self.trouble = "the base or the settings keep changing, so the next rebuild is delayed"
                return delay
            self._basis, self._failed_at = basis, None
        elif len(self.spares) >= self._wanted:
            self.trouble = ""
            return None
        elif self._failed_at and now - self._failed_at < _RETRY_AFTER:
            return None
        self.trouble = ""
        if not moved and self._seed and (cloned := clone(self._seed)):
            self.add(cloned)
        else:
            self._build(order, cancel, commit, place, moved=moved)
        return 0

    def _build(self, order: Order, cancel: threading.Event, commit: str, place: str, *, moved: bool) -> None:
        if provenance.foreign_commits(order.repo, order.base, commit):
            raise CrewdError("the base has commits that are neither on the repo's own remote nor made in this clone")
        checkout = Checkout(order.repo, order.settings, order.defaults, commit, place, cancel)
        built = None
        try:
            recipe = checkout.recipe()
            self._drop_with_seed(lambda old: old.recipe != recipe or old.baked.commit not in ("", commit))
            # A seed that still fits is cloned on the next pass.
            if len(self.spares) < self._wanted and not (self._seed and moved):
                built = checkout.build()
        finally:
            if built is None:
                folders.delete(checkout.folder)
        if built:
            self._drop_with_seed(lambda old: old is self._seed)
            self._seed = clone(built)
            self.add(built)
            log.info("spare ready", repo=order.repo.path, commit=commit)

    def _spend(self, now: float) -> float:
        """Use up one rebuild. If none is left, returns how long until there is one."""
        self._allowance = min(_BURST, self._allowance + (now - self._counted_at) / _REBUILD_EVERY)
        self._counted_at = now
        if self._allowance < 1:
            return (1 - self._allowance) * _REBUILD_EVERY
        self._allowance -= 1
        return 0

    def _drop_with_seed(self, stale: Callable[[Spare], bool]) -> None:
        self.drop(stale)
        if (seed := self._seed) and stale(seed):
            self._seed = None
            self._discard(seed.folder)

    def add(self, spare: Spare) -> None:
        with self._lock:
            self.spares = [*self.spares, spare]

    def take(self, fits: Callable[[Spare], bool]) -> Spare | None:
        with self._lock:
            spare = next(filter(fits, self.spares), None)
            self.spares = [other for other in self.spares if other is not spare]
        return spare

    def drop(self, stale: Callable[[Spare], bool]) -> None:
        while spare := self.take(stale):
            self._discard(spare.folder)

    def hand_over(self, site: Site, wanted: Recipe, head: str | None, env_files: list[str]) -> None:
        """Move a spare's output into the worktree, or raise `Unusable` with the worktree untouched."""
        spare = self.take(lambda spare: spare.recipe == wanted)
        if spare is None:
            differing = [text.some(other.recipe.differences(wanted), 6) for other in self.spares]
            raise Unusable(f"the spare has other {differing[0]}" if differing else self.trouble or "no spare is ready")
        try:
            if os.stat(spare.tree).st_dev != os.stat(site.tree).st_dev:
                raise Unusable("the spare is on another filesystem")
            relocate.check(spare.baked, site.tree, head)
            _check_untouched(site, spare, env_files)
            moves = [path for output in spare.outputs for path in _moves(spare.tree, site.tree, output)]
        except BaseException:
            self.add(spare)
            raise
        moved: list[str] = []
        try:
            relocate.rewrite(spare.tree, spare.baked, site.tree)
            for path in moves:
                os.rename(f"{spare.tree}/{path}", f"{site.tree}/{path}")
                moved.append(path)
        except OSError as error:
            for path in moved:
                os.rename(f"{site.tree}/{path}", f"{spare.tree}/{path}")
            raise Unusable(f"the spare cannot be moved here: {error.strerror}") from None
        finally:
            self._discard(spare.folder)


def _check_untouched(site: Site, spare: Spare, env_files: list[str]) -> None:
    """The hook would have seen whatever the host hook or an agent has already put here."""
    changed, ignored = status.uncommitted_and_ignored(site.admin, site.tree)
    if changed:
        raise Unusable(f"the worktree already has changes: {text.some(changed)}")
    copied = {*env_files, *folders.ancestors(env_files)}
    for path in ignored:
        name = os.path.basename(path)
        if path in copied or name == ".claude" or path.startswith(".claude/"):
            continue
        if path in spare.outputs or name.startswith(".") or name in spare.recipe.command or _is_named(site, name):
            raise Unusable(f"the worktree already has {path}, which the hook may read")


def _is_named(site: Site, name: str) -> bool:
    return bool(git(site.admin, "grep", "-lFIz", "-e", name, "--", ":!*.gitignore", tree=site.tree, ok=(0, 1)))


def _moves(source: str, target: str, path: str) -> Iterator[str]:
    """The fewest renames that put `path` in place, going round folders that are already there."""
    parent = os.path.dirname(path)
    folder = os.path.normpath(f"{target}/{parent}")
    if not os.path.isdir(folder) or os.path.realpath(folder) != folder:
        raise Unusable(f"{parent} is not a folder in the worktree")
    if not os.path.lexists(f"{target}/{path}"):
        yield path
    elif all(os.path.isdir(f"{top}/{path}") and not os.path.islink(f"{top}/{path}") for top in (source, target)):
        for name in os.listdir(f"{source}/{path}"):
            yield from _moves(source, target, f"{path}/{name}")
    else:
        raise Unusable(f"the worktree already has {path}")
