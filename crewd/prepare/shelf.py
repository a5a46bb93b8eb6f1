"""The spares that a repo has, and which one a new worktree gets."""

import threading
import time
from collections.abc import Callable

from crewd.messages import text
from crewd.messages.errors import CrewdError
from crewd.prepare import handover
from crewd.prepare.execute import Site
from crewd.prepare.recipe import Recipe
from crewd.prepare.relocate import Unusable
from crewd.prepare.spare import Spare, clone


class Shelf:
    """One thread at a time stocks it, while any number take from it."""

    def __init__(self, discard: Callable[[str], None]) -> None:
        self._discard = discard
        self._lock = threading.Lock()
        self.ready: list[Spare] = []
        self.seed: Spare | None = None
        """A spare that is never handed over. Others are copied from it, which is quicker than the hook."""
        self.trouble = ""
        """Why it cannot be stocked."""
        self.asked_at = 0.0

    def everything(self) -> list[Spare]:
        return [spare for spare in (*self.ready, self.seed) if spare]

    def keep_at_most(self, count: int) -> None:
        while surplus := self._take(lambda _: len(self.ready) > count):
            self._discard(surplus.folder)

    def add(self, spare: Spare) -> None:
        with self._lock:
            self.ready = [*self.ready, spare]

    def _take(self, fits: Callable[[Spare], bool]) -> Spare | None:
        with self._lock:
            spare = next(filter(fits, self.ready), None)
            self.ready = [other for other in self.ready if other is not spare]
        return spare

    def drop(self, stale: Callable[[Spare], bool]) -> None:
        if (seed := self.seed) and stale(seed):
            self.seed = None
            self._discard(seed.folder)
        while spare := self._take(stale):
            self._discard(spare.folder)

    def hand_over(self, site: Site, wanted: Recipe, head: str | None, env_files: list[str]) -> tuple[str, list[str]]:
        """Move a spare's output into the worktree, or raise `Unusable` with the worktree untouched.

        Returns the command that is left to run, if any, and the paths that were moved in.
        """
        self.asked_at = time.monotonic()
        spare = self._take(lambda spare: spare.recipe == wanted)
        try:
            like = spare or self._seed_for(wanted)
            handover.check(site, like, head, env_files)
            spare = spare or self._copy(like, site.cancel)
            moves = handover.moves(site, spare)
        except (CrewdError, OSError) as error:
            if spare:
                self.add(spare)
            raise Unusable(str(error)) from None
        try:
            handover.move(site, spare, moves)
        finally:
            self.asked_at = time.monotonic()
            self._discard(spare.folder)
        return spare.own_part, moves

    def _seed_for(self, wanted: Recipe) -> Spare:
        if (seed := self.seed) and seed.recipe == wanted:
            return seed
        for other in self.everything():
            if differences := other.recipe.differences(wanted):
                raise Unusable(f"the spare has other {text.some(differences, 7)}")
        raise Unusable(self.trouble or "no spare is ready")

    def _copy(self, seed: Spare, cancel: threading.Event) -> Spare:
        copy = clone(seed, cancel)
        if self.seed is not seed:  # it was dropped meanwhile, so the copy may lack files
            self._discard(copy.folder)
            raise Unusable("no spare is ready")
        return copy
