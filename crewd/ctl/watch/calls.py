"""What the live view's keys do. Each makes the call that its command makes, and returns lines to show."""

import contextlib
import os

from crewd.ctl import client, own_processes, terminal
from crewd.ctl.commands.restore import restore_entry
from crewd.ctl.views import trash, worktree
from crewd.files import paths
from crewd.messages import text

_LOG_TAIL_BYTES = 100_000


def why(path: str) -> list[str]:
    return worktree.explanation(client.call("why", path=path))


def hook_log(path: str) -> list[str]:
    with contextlib.suppress(OSError), open(paths.hook_log(path), "rb") as log:
        log.seek(max(0, log.seek(0, os.SEEK_END) - _LOG_TAIL_BYTES))
        return text.output_lines(log.read())
    return [f"No hook has run for {terminal.short(path)}."]


def done(chosen: list[str]) -> list[str]:
    result = client.call("done", paths=chosen, own_pids=own_processes.pids())
    lines = [line for tree in result["kept"] for line in worktree.kept(tree)]
    return lines + [line for tree in result["collected"] for line in worktree.collected(tree)]


def pin(chosen: list[str], pinned: bool) -> list[str]:
    for path in chosen:
        client.call("pin", path=path, pinned=pinned)
    return [f"{'Pinned' if pinned else 'Unpinned'} {text.count(len(chosen), 'worktree')}."]


def prepare(chosen: list[str]) -> list[str]:
    for path in chosen:
        client.call("prepare", path=path)
    return [f"Preparing {text.count(len(chosen), 'worktree')}."]


def restore(ids: list[str]) -> list[str]:
    return [line for id in ids for line in trash.restored(restore_entry(id))]
