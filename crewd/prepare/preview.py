"""`crewctl prepare --dry-run`: what a preparation would copy and run."""

import os
from collections.abc import Mapping

from crewd.config.schema import Defaults, RepoSettings
from crewd.git import provenance
from crewd.git.view import View
from crewd.prepare import env_files, plan
from crewd.prepare.execute import runner_for
from crewd.store.records import Record
from crewd.wire import replies


def preview(
    view: View, settings: RepoSettings, defaults: Defaults, record: Record | None, opted_out: Mapping[str, bool]
) -> replies.Plan:
    """With no record, of a worktree that would be made from the main checkout."""
    worktree, released = (view.worktrees.get(record.path), record.released) if record else (None, "")
    tree, admin = (worktree.path, worktree.admin) if worktree else (view.repo.path, view.repo.common)
    skip = plan.reason_to_skip(settings, worktree.branch if worktree else None, opted_out)
    steps, left_out = [], []
    if not skip:
        found = plan.plan(tree, settings, defaults) if worktree else plan.for_repo(view.repo, settings, defaults)
        steps, left_out = found.steps, found.left_out
    head = worktree.head if worktree else None
    selection = env_files.select(view.repo, settings, tree, admin)
    files = selection.files
    return {
        "path": tree,
        "workdir": os.path.normpath(os.path.join(tree, settings.workdir)),
        "files": [{"path": file, "present": bool(worktree) and os.path.lexists(f"{tree}/{file}")} for file in files],
        "commands": [{"layer": s.layer, "command": s.command, "runner": runner_for(s, settings)} for s in steps],
        "skipped": f"prepareWorktree skipped: {skip}" if skip else None,
        "held": bool(head and provenance.foreign_commits(view.repo, view.base, head, released)),
        "left_out": selection.left_out + left_out,
    }
