"""Gemini CLI. Its process moves into the worktree, so the scan of processes finds its sessions."""

import os

from crewd.files import paths
from crewd.tools import their_files
from crewd.tools.tool import Projects, Tool


def home(*parts: str) -> str:
    return os.path.join(paths.xdg("GEMINI_CLI_HOME", ""), ".gemini", *parts)


TOOL = Tool(
    name="Gemini CLI",
    repo_root=".gemini/worktrees",
    projects=Projects(lambda: home("projects.json"), lambda file: their_files.table(file, "projects")),
)
