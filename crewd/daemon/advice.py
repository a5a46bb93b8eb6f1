"""The line or two that an agent is told as it starts in a worktree."""

import os
import shlex

from crewd.config import lockfiles
from crewd.daemon import sweeping
from crewd.daemon.keeper import Keeper
from crewd.messages import text
from crewd.model import Worktree
from crewd.store import hook_log
from crewd.store.records import Record
from crewd.wire import UNDER_WAY


def advice(keeper: Keeper, worktree: Worktree, record: Record, stalled: bool) -> list[str]:
    """`stalled` says that its preparation waits for `crewctl resume`."""
    lines = _copied(record), _preparation(keeper, worktree, record, stalled), _merged(keeper, worktree)
    return list(filter(None, lines))


def _copied(record: Record) -> str:
    return f"copied {text.printable(text.some(record.copied, 5))} from the main checkout." if record.copied else ""


def _preparation(keeper: Keeper, worktree: Worktree, record: Record, stalled: bool) -> str:
    path = shlex.quote(text.printable(worktree.path))
    if record.state == "held":
        return (
            "this worktree is held: it has someone else's commits, so it was not prepared. "
            f"Do not run its install scripts; the user can release it with `crewctl prepare {path}`."
        )
    if record.state == "failed":
        tail = "".join(f"\n  {line}" for line in hook_log.last_lines(worktree.path, 5))
        return f"preparation failed: {text.printable(record.detail)}. Retry with `crewctl prepare {path}`.{tail}"
    if stalled:
        return "this worktree is not prepared, because crewd is paused. The user can run `crewctl resume`."
    if record.state in UNDER_WAY:
        return f"preparation is still running. Do not start another install; `crewctl wait {path}` waits for it."
    workdir = os.path.join(worktree.path, keeper.settings.workdir)
    for lockfile in lockfiles.found_in(workdir):
        if lockfile.folder and not os.path.exists(f"{workdir}/{lockfile.folder}"):
            where = f" in {text.printable(keeper.settings.workdir)}" if keeper.settings.workdir else ""
            return f"dependencies are not installed; `{lockfile.install}`{where} installs them."
    return ""


def _merged(keeper: Keeper, worktree: Worktree) -> str:
    view = keeper.view
    if not view or worktree.id not in view.by_id:
        return ""
    if sweeping.merges(keeper, view, [view.by_id[worktree.id]])[worktree.id].state != "merged":
        return ""
    base = text.printable(view.base.label)
    return f"this branch is already merged into {base}, so new work belongs in a fresh worktree."
