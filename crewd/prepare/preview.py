"""`crewctl prepare --dry-run`: what a preparation would copy and run."""

import os

from crewd.config.schema import Defaults, RepoSettings
from crewd.git import provenance
from crewd.git.view import View
from crewd.model import Worktree
from crewd.prepare import env_files, plan
from crewd.prepare.execute import runner_for
from crewd.wire import replies


def preview(
    view: View, settings: RepoSettings, defaults: Defaults, worktree: Worktree | None, skip: str, released: str
) -> replies.Plan:
    """With no worktree, of one that would be made from the main checkout."""
    tree, admin = (worktree.path, worktree.admin) if worktree else (view.repo.path, view.repo.common)
    steps = []
    if not skip:
        steps = (
            plan.plan(tree, settings, defaults) if worktree else plan.for_repo(view.repo, settings, defaults)
        ).steps
    head = worktree.head if worktree else None
    files = env_files.select(view.repo, settings, tree, admin).files
    return {
        "path": tree,
        "workdir": os.path.normpath(os.path.join(tree, settings.workdir)),
        "files": [{"path": file, "present": bool(worktree) and os.path.lexists(f"{tree}/{file}")} for file in files],
        "commands": [{"layer": s.layer, "command": s.command, "runner": runner_for(s, settings)} for s in steps],
        "skipped": f"prepareWorktree skipped: {skip}" if skip else None,
        "held": bool(head and provenance.foreign_commits(view.repo, view.base, head, released)),
    }
