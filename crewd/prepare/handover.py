"""Moving a spare's output into a new worktree."""

import os
from collections.abc import Iterator

from crewd.files import folders
from crewd.git import status
from crewd.git.command import git
from crewd.messages import text
from crewd.prepare import recipe, relocate
from crewd.prepare.execute import Site
from crewd.prepare.relocate import Unusable
from crewd.prepare.spare import Spare


def check(site: Site, spare: Spare, head: str | None, env_files: list[str]) -> None:
    """Raises `Unusable` unless a spare like this one would give the worktree what the hook would."""
    if os.stat(os.path.dirname(spare.folder)).st_dev != os.stat(site.tree).st_dev:
        raise Unusable("the spare is on another filesystem")
    relocate.check(spare.baked, site.tree, head)
    if not spare.detected:
        _check_untouched(site, spare, env_files)
        return
    if spare.also_read and recipe.version(site, spare.also_read, on_disk=True) != spare.also_read_version:
        raise Unusable("a file that the install reads has changed")
    for path in set(spare.outputs) - folders.ancestors(env_files):
        if os.path.lexists(f"{site.tree}/{path}"):
            raise Unusable(f"the worktree already has {path}")


def moves(site: Site, spare: Spare) -> list[str]:
    return [path for output in spare.outputs for path in _moves(spare.tree, site.tree, output)]


def move(site: Site, spare: Spare, paths: list[str]) -> None:
    """Uses the spare up. If it raises `Unusable`, the worktree is as it was."""
    moved: list[str] = []
    try:
        relocate.rewrite(spare.tree, spare.baked, site.tree)
        for path in paths:
            os.rename(f"{spare.tree}/{path}", f"{site.tree}/{path}")
            moved.append(path)
    except OSError as error:
        for path in moved:
            os.rename(f"{site.tree}/{path}", f"{spare.tree}/{path}")
        raise Unusable(f"the spare cannot be moved here: {error.strerror}") from None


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
