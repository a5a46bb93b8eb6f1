"""Freeing the dependency folders of a worktree that stays."""

import os
import tempfile

from crewd.collect.inspection import Inspection
from crewd.files import folders
from crewd.git import status
from crewd.model import Worktree


def strippable(worktree: Worktree, found: Inspection) -> list[str]:
    """The caches that hold no tracked file and no repository."""
    tracked = folders.ancestors(file.path for file in status.tracked(worktree.admin, worktree.path))
    inside_submodule = tuple(f"{path}/" for path in found.submodules)
    caches = [cache for cache in found.files.caches if cache not in tracked and not cache.startswith(inside_submodule)]
    trees = (f"{worktree.path}/{cache}" for cache in caches)
    return [tree for tree in trees if not any(folders.is_repo(names) for _, names in folders.walk(tree))]


def strip(worktree: Worktree, caches: list[str]) -> str:
    """Move the caches out, each in one step where it can. Returns the folder to delete."""
    doomed = tempfile.mkdtemp(dir=folders.storage_for(os.path.dirname(worktree.path), "doomed"))
    for number, cache in enumerate(caches):
        names = folders.listing(cache)
        parts = folders.cache_parts(cache, names)
        if len(parts) == len(names):
            os.rename(cache, f"{doomed}/{number}")
            continue
        # Its ignore file stays, or the user's own files beside a virtualenv would turn up as untracked.
        for name in sorted(set(parts) - {".gitignore"}):
            os.rename(names[name], f"{doomed}/{number}-{name}")
    return doomed
