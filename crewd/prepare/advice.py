"""The line or two that an agent is told about its worktree."""

import functools
import os
import shlex
import threading

from crewd.config import lockfiles
from crewd.config.schema import RepoSettings
from crewd.git import base, locate, provenance, status
from crewd.git.base import Base
from crewd.git.reader import reading
from crewd.messages import text
from crewd.messages.errors import CrewdError
from crewd.model import Merge, Worktree
from crewd.prepare import detect, recipe, staleness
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


def on_arrival(
    settings: RepoSettings, worktree: Worktree, record: Record, merge: Merge, onto: Base, *, paused: bool
) -> list[str]:
    lines = _copied(record), _left_out(record), _preparation(settings, record, paused), _merged(merge, onto)
    return [f"crewd: {line}" for line in lines if line] + on_stale_install(worktree, record)


def on_restore(missing: list[str]) -> list[str]:
    return [f"crewd: {line}" for line in ("this worktree had been collected, and is restored.", *missing)]


def on_failed_restore(error: CrewdError) -> list[str]:
    return [f"crewd: this session's worktree was collected, and cannot be restored: {error}"]


def on_stale_install(worktree: Worktree, record: Record) -> list[str]:
    if record.phase != "ready" or not (changed := staleness.changed_lockfiles(worktree)):
        return []
    news = f"crewd: {text.printable(text.some(changed))} changed after the dependencies were installed."
    # `crewctl prepare` vouches for the code, which is not for an agent to do.
    if worktree.head and _has_foreign_commits(worktree.path, worktree.head, record.released):
        return [f"{news} This worktree now has someone else's commits, so ask the user before you install."]
    return [f"{news} `crewctl prepare {shlex.quote(text.printable(worktree.path))}` installs them again."]


@functools.lru_cache(maxsize=64)
def _has_foreign_commits(tree: str, head: str, released: str) -> bool:
    try:
        repo = locate.repo_at(tree)
        with reading(repo) as reader:
            found = base.find(repo, reader, "")
        return bool(provenance.foreign_commits(repo, found, head, released))
    except CrewdError:
        return True


def _left_out(record: Record) -> str:
    return f"this worktree did not get {text.printable(text.some(record.left_out))}." if record.left_out else ""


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
        retry = "Ask the user to allow that, then run" if "`crewctl add " in record.detail else "Retry with"
        return f"preparation failed: {text.printable(record.detail)}. {retry} `crewctl prepare {path}`.{tail}"
    if paused and record.phase == "queued":
        return "this worktree is not prepared, because crewd is paused. The user can run `crewctl resume`."
    if record.phase in TO_PREPARE:
        return f"preparation is still running. Do not start another install; `crewctl wait {path}` waits for it."
    return _missing_dependencies(record.path, os.path.normpath(f"/{settings.workdir}").lstrip("/"))


def _missing_dependencies(tree: str, workdir: str) -> str:
    try:
        tracked = status.tracked(locate.git_dir_of(tree) or tree, tree, *recipe.anywhere(sorted(lockfiles.NAMES)))
    except CrewdError:
        return ""
    missing = [
        f"`{install.launcher or ''}{install.manager.install}`"
        + (install.folder and f" in {text.printable(install.folder)}")
        for install in detect.detect(tree, workdir, tracked)[0]
        if install.manager.folder and not os.path.exists(f"{tree}/{install.path(install.manager.folder)}")
    ]
    return f"dependencies are not installed; {text.some(missing)} installs them." if missing else ""


def _merged(merge: Merge, onto: Base) -> str:
    if merge.state != "merged":
        return ""
    return f"this branch is already merged into {text.printable(onto.label)}, so new work belongs in a fresh worktree."
