"""A repo's ready spares, and handing one over to a new worktree."""

import os
import threading
from collections.abc import Callable, Iterator

from crewd.files import folders
from crewd.git import status
from crewd.git.command import git
from crewd.messages import text
from crewd.prepare import relocate
from crewd.prepare.execute import Site
from crewd.prepare.recipe import Recipe
from crewd.prepare.relocate import Unusable
from crewd.prepare.spare import Spare


class Stock:
    def __init__(self, discard: Callable[[str], None]) -> None:
        """`discard` is given each folder that is no longer needed."""
        self._discard = discard
        self._lock = threading.Lock()
        self.spares: list[Spare] = []
        self.trouble = ""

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
