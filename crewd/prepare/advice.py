"""The line or two that an agent is told about its worktree."""

import os
import shlex
import threading

from crewd.config import lockfiles
from crewd.config.schema import RepoSettings
from crewd.messages import text
from crewd.model import Worktree
from crewd.prepare import staleness
from crewd.store import hook_log
from crewd.store.records import TO_PREPARE, Record

_SESSIONS_REMEMBERED = 1000


class Told:
    """What each session was last told in each worktree, so that it does not hear the same at every step."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._lines: dict[tuple[str, str | None], list[str]] = {}

    def knows(self, worktree_id: str, session: str) -> bool:
        return (worktree_id, session) in self._lines

    def only_new(self, worktree_id: str, session: str | None, lines: list[str]) -> list[str]:
        with self._lock:
            earlier = self._lines.pop((worktree_id, session), [])
            self._lines[worktree_id, session] = lines
            if len(self._lines) > _SESSIONS_REMEMBERED:
                del self._lines[next(iter(self._lines))]
        return [line for line in lines if line not in earlier]


def on_arrival(settings: RepoSettings, record: Record, merged_into: str | None, *, paused: bool) -> list[str]:
    lines = _copied(record), _preparation(settings, record, paused), _merged(merged_into)
    return [f"crewd: {line}" for line in lines if line]


def on_stale_install(worktree: Worktree, record: Record) -> list[str]:
    if record.phase != "ready" or not (changed := staleness.changed_lockfiles(worktree)):
        return []
    return [
        f"crewd: {text.printable(text.some(changed))} changed after the dependencies were installed. "
        f"`crewctl prepare {shlex.quote(text.printable(worktree.path))}` installs them again."
    ]


def _copied(record: Record) -> str:
    return f"copied {text.printable(text.some(record.copied, 5))} from the main checkout." if record.copied else ""


def _preparation(settings: RepoSettings, record: Record, paused: bool) -> str:
    path = shlex.quote(text.printable(record.path))
    if record.phase == "held":
        return (
            "this worktree is held: it has someone else's commits, so it was not prepared. "
            f"Do not run its install scripts; the user can release it with `crewctl prepare {path}`."
        )
    if record.phase == "failed":
        tail = "".join(f"\n  {line}" for line in hook_log.last_lines(record.path, 5))
        return f"preparation failed: {text.printable(record.detail)}. Retry with `crewctl prepare {path}`.{tail}"
    if paused and record.phase == "queued":
        return "this worktree is not prepared, because crewd is paused. The user can run `crewctl resume`."
    if record.phase in TO_PREPARE:
        return f"preparation is still running. Do not start another install; `crewctl wait {path}` waits for it."
    workdir = os.path.join(record.path, settings.workdir)
    for lockfile in lockfiles.found_in(workdir):
        if lockfile.folder and not os.path.exists(f"{workdir}/{lockfile.folder}"):
            where = f" in {text.printable(settings.workdir)}" if settings.workdir else ""
            return f"dependencies are not installed; `{lockfile.install}`{where} installs them."
    return ""


def _merged(base: str | None) -> str:
    if base is None:
        return ""
    return f"this branch is already merged into {text.printable(base)}, so new work belongs in a fresh worktree."
