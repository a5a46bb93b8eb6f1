"""Claude Code, in a terminal or in the desktop app."""

import glob
import os
import sys
from collections.abc import Collection, Iterator

from crewd import system
from crewd.files import folders, paths
from crewd.tools import their_files
from crewd.tools.tool import Projects, Session, Tool


def _sessions(_worktrees: Collection[str]) -> Iterator[Session]:
    for file in folders.children(paths.claude("sessions")):
        if file.endswith(".json") and (session := _recorded_session(file)):
            yield session
    yield from _desktop_leases()


def _recorded_session(file: str) -> Session | None:
    """A record outlives a killed process, so only a live process makes it count."""
    record = their_files.table(file)
    pid, start, folder = record.get("pid"), record.get("procStart"), record.get("cwd")
    if isinstance(pid, int) and isinstance(folder, str):
        return Session(pid, folder) if pid > 0 and system.is_alive(pid, str(start) if start else None) else None
    name = os.path.basename(file).removesuffix(".json")
    pid = int(name) if name.isdecimal() else 0
    return Session(pid, None) if pid and system.is_alive(pid, None) and os.path.exists(file) else None


def _desktop_leases() -> Iterator[Session]:
    if sys.platform == "darwin":
        app_data = f"{paths.home()}/Library/Application Support"
    else:
        app_data = paths.xdg("XDG_CONFIG_HOME", ".config")
    for entry in their_files.table(f"{app_data}/Claude/git-worktrees.json", "worktrees").values():
        if isinstance(entry, dict) and entry.get("leasedBy") and isinstance(entry.get("path"), str):
            yield Session(0, entry["path"])


def resumed_folder(session_id: str) -> str | None:
    """The worktree that a resumed session is about to enter again. Its first event only names the main checkout."""
    for transcript in glob.glob(f"{glob.escape(paths.claude('projects'))}/*/{glob.escape(session_id)}.jsonl"):
        state = their_files.last_record(transcript, "worktree-state")
        if folder := their_files.path_in(state, "worktreeSession", "worktreePath"):
            return folder
    return None


def _state_file() -> str:
    return os.path.join(paths.xdg("CLAUDE_CONFIG_DIR", ""), ".claude.json")


TOOL = Tool(
    name="Claude Code",
    repo_root=".claude/worktrees",
    sessions=_sessions,
    projects=Projects(_state_file, lambda file: their_files.table(file, "projects")),
)
