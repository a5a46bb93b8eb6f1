"""Copilot CLI. Its process stays in the main checkout while it works in a worktree."""

import contextlib
import json
import os
import re
from collections.abc import Collection, Iterator

from crewd import system
from crewd.files import folders, paths
from crewd.tools import their_files
from crewd.tools.tool import Projects, Session, Tool

_IN_USE = re.compile(r".*/inuse\.([1-9][0-9]{0,8})\.lock", re.S)


def home(*parts: str) -> str:
    return os.path.join(paths.xdg("COPILOT_HOME", ".copilot"), *parts)


def _workspace_path(session: str, key: str) -> str | None:
    """A path in the session's `workspace.yaml`, which is a flat list of strings."""
    found = re.search(rf"^{key}: *(.*(?:\n +.*)*)", their_files.text(f"{session}/workspace.yaml"), re.M)
    if not found:
        return None
    # YAML folds a long value at its spaces.
    value = " ".join(line.strip() for line in found[1].splitlines()).removeprefix(">- ")
    if value.startswith("'"):
        value = value[1:-1].replace("''", "'")
    elif value.startswith('"'):
        with contextlib.suppress(ValueError):
            value = json.loads(value)
    return value if os.path.isabs(value) else None


def _sessions(_worktrees: Collection[str]) -> Iterator[Session]:
    for session in folders.children(home("session-state")):
        for file in folders.children(session):
            if (lock := _IN_USE.fullmatch(file)) and system.is_alive(int(lock[1]), None):
                yield Session(int(lock[1]), _workspace_path(session, "cwd"))


def resumed_folder(session_id: str) -> str | None:
    """Where a resumed session last worked. If that has gone, Copilot carries on in the folder it was started from."""
    return _workspace_path(home("session-state", os.path.basename(session_id)), "cwd")


def _projects(sessions: str) -> Iterator[str]:
    for session in folders.children(sessions):
        if root := _workspace_path(session, "git_root"):
            yield root


TOOL = Tool(
    name="Copilot",
    repo_root="{repo}.worktrees",
    sessions=_sessions,
    projects=Projects(lambda: home("session-state"), _projects),
)
