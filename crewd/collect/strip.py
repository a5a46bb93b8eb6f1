"""Freeing the dependency folders of a worktree that stays."""

import os
import tempfile

from crewd.collect import dependencies, spared
from crewd.collect.dependencies import Plan
from crewd.collect.inspection import Inspection
from crewd.files import folders
from crewd.git import status
from crewd.model import Worktree


def plan(worktree: Worktree, found: Inspection) -> Plan | None:
    """None when there is nothing to free."""
    tracked = [file.path for file in status.tracked(worktree.admin, worktree.path)]
    caches = dependencies.caches(worktree.path, folders.ancestors([*tracked, *found.dirty]))
    planned = dependencies.plan(worktree.path, worktree.admin, caches)
    return planned if any(dependencies.to_move(worktree.path, planned)) else None


def strip(worktree: Worktree, planned: Plan) -> str:
    """Returns the folder to delete."""
    spared.remember(worktree.path, worktree.admin, planned.spared)
    doomed = tempfile.mkdtemp(dir=folders.storage_for(os.path.dirname(worktree.path), "doomed"))
    dependencies.move_out(worktree.path, planned, doomed)
    return doomed
