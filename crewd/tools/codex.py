"""Codex, in a terminal or in the app. Its process stays in the main checkout while it works in a worktree."""

import contextlib
import glob
import os
import time
from collections.abc import Collection, Iterator

from crewd import system
from crewd.files import folders, paths
from crewd.tools import their_files
from crewd.tools.tool import Projects, Session, Tool

_JUST_RESUMED = 10


def home(*parts: str) -> str:
    return os.path.join(paths.xdg("CODEX_HOME", ".codex"), *parts)


def _has_setup(checkout: str) -> bool:
    environments = [file for file in folders.children(f"{checkout}/.codex/environments") if file.endswith(".toml")]
    return any(their_files.has_command(their_files.table(file, "setup"), "script") for file in environments)


def lock_folder() -> str:
    """A thread has a file here, locked, for as long as it is loaded."""
    return home("thread-writer-locks")


def _locks() -> dict[str, str]:
    """By thread."""
    named = {os.path.basename(file): file for file in folders.children(lock_folder())}
    return {name.removesuffix(".lock"): file for name, file in named.items() if not name.startswith(".")}


def _sessions(worktrees: Collection[str]) -> Iterator[Session]:
    """A thread is in the worktree that was made for it, and in whichever folder it last had a turn."""
    live = {thread: pid for thread, lock in _locks().items() if (pid := system.lock_holder(lock)) is not None}
    for worktree in worktrees if live else ():
        admin = os.path.join(worktree, their_files.text(f"{worktree}/.git").removeprefix("gitdir: ").rstrip("\r\n"))
        owner = str(their_files.table(f"{admin}/codex-thread.json").get("ownerThreadId"))
        if owner in live:
            yield Session(live[owner], worktree)
    for thread, pid in live.items():
        if folder := _thread_folder(thread):
            yield Session(pid, folder)


def missing_folders() -> Iterator[str]:
    """Where threads that have just been resumed expect to work. Codex cannot start a hook in a folder that has gone."""
    for thread, lock in _locks().items():
        with contextlib.suppress(OSError):
            # By its age, since the file is made a moment before it is locked.
            if time.time() - os.stat(lock).st_mtime < _JUST_RESUMED:
                folder = _thread_folder(thread)
                if folder and not os.path.lexists(folder):
                    yield folder


def _thread_folder(thread: str) -> str | None:
    for rollout in glob.iglob(f"{glob.escape(home('sessions'))}/*/*/*/rollout-*-{glob.escape(thread)}.jsonl"):
        return their_files.path_in(their_files.last_record(rollout, "turn_context", "session_meta"), "payload", "cwd")
    return None


TOOL = Tool(
    name="Codex",
    central_folder=lambda: home("worktrees"),
    has_setup=_has_setup,
    sessions=_sessions,
    projects=Projects(lambda: home("config.toml"), lambda file: their_files.table(file, "projects")),
)
