"""Codex, in a terminal or in the app. Its process stays in the main checkout while it works in a worktree."""

import glob
import os
from collections.abc import Collection, Iterator

from crewd.files import folders, paths
from crewd.tools import their_files
from crewd.tools.tool import Locks, Projects, Tool


def home(*parts: str) -> str:
    return os.path.join(paths.xdg("CODEX_HOME", ".codex"), *parts)


def _has_setup(checkout: str) -> bool:
    environments = [file for file in folders.children(f"{checkout}/.codex/environments") if file.endswith(".toml")]
    return any(their_files.has_command(their_files.table(file, "setup"), "script") for file in environments)


def _places(locks: Collection[str], worktrees: Collection[str]) -> Iterator[tuple[str, str]]:
    """A thread is in the worktree that was made for it, and in whichever folder it last had a turn."""
    by_thread = {os.path.basename(lock).removesuffix(".lock"): lock for lock in locks}
    for worktree in worktrees:
        admin = os.path.join(worktree, their_files.text(f"{worktree}/.git").removeprefix("gitdir: ").rstrip("\r\n"))
        owner = str(their_files.table(f"{admin}/codex-thread.json").get("ownerThreadId"))
        if owner in by_thread:
            yield by_thread[owner], worktree
    for thread, lock in by_thread.items():
        if folder := thread_folder(thread):
            yield lock, folder


def thread_folder(thread: str) -> str | None:
    for rollout in glob.iglob(f"{glob.escape(home('sessions'))}/*/*/*/rollout-*-{glob.escape(thread)}.jsonl"):
        return their_files.path_in(their_files.last_record(rollout, "turn_context", "session_meta"), "payload", "cwd")
    return None


TOOL = Tool(
    name="Codex",
    central_folder=lambda: home("worktrees"),
    has_setup=_has_setup,
    locks=Locks(lambda: home("thread-writer-locks"), _places),
    projects=Projects(lambda: home("config.toml"), lambda file: their_files.table(file, "projects")),
)
