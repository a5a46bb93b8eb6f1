"""The line or two that an agent is told as it starts in a worktree."""

import os
import shlex

from crewd import text
from crewd.config import lockfiles
from crewd.daemon import preparing, sweeping
from crewd.daemon.keeper import Keeper
from crewd.model import Worktree
from crewd.store import hook_log
from crewd.store.records import Record


def advice(keeper: Keeper, worktree: Worktree, record: Record, paused: bool) -> list[str]:
    path = shlex.quote(text.printable(worktree.path))
    lines = [f"copied {text.printable(text.some(record.copied, 5))} from the main checkout."] * bool(record.copied)
    workdir = os.path.join(worktree.path, keeper.settings.workdir)
    absent = [
        lock for lock in lockfiles.found_in(workdir) if lock.folder and not os.path.exists(f"{workdir}/{lock.folder}")
    ]
    if record.state == "held":
        lines.append(
            "this worktree is held: it has someone else's commits, so nothing was copied or installed. "
            f"Do not run its install scripts; the user can release it with `crewctl prepare {path}`."
        )
    elif record.state == "failed":
        tail = "".join(f"\n  {line}" for line in hook_log.last_lines(worktree.path, 5))
        lines.append(f"preparation failed: {text.printable(record.detail)}. Retry with `crewctl prepare {path}`.{tail}")
    elif record.state in preparing.UNDER_WAY and not paused:
        lines.append(f"preparation is still running. Do not start another install; `crewctl wait {path}` waits for it.")
    elif absent:
        lines.append(f"dependencies are not installed; `{absent[0].install}` installs them.")
    view = keeper.view
    if view and (current := view.by_id.get(worktree.id)):
        merge = sweeping.merges(keeper, view, [current])[worktree.id]
        if merge.state == "merged":
            base = text.printable(view.base.label)
            lines.append(f"this branch is already merged into {base}, so new work belongs in a fresh worktree.")
    return lines
