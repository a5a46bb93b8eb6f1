"""Codex, in a terminal or in the app. Its process stays in the main checkout while it works in a worktree."""

import os

from crewd.files import folders, paths
from crewd.tools import their_files
from crewd.tools.tool import Projects, Tool


def home(*parts: str) -> str:
    return os.path.join(paths.xdg("CODEX_HOME", ".codex"), *parts)


def _has_setup(checkout: str) -> bool:
    environments = [file for file in folders.children(f"{checkout}/.codex/environments") if file.endswith(".toml")]
    return any(their_files.has_command(their_files.table(file, "setup"), "script") for file in environments)


TOOL = Tool(
    name="Codex",
    central_folder=lambda: home("worktrees"),
    has_setup=_has_setup,
    projects=Projects(lambda: home("config.toml"), lambda file: their_files.table(file, "projects")),
)
