"""Cursor."""

from crewd.files import paths
from crewd.tools import their_files
from crewd.tools.tool import Tool


def _has_setup(checkout: str) -> bool:
    settings = their_files.table(f"{checkout}/.cursor/worktrees.json")
    return their_files.has_command(settings, "setup-worktree", "setup-worktree-unix")


TOOL = Tool(name="Cursor", central_folder=lambda: f"{paths.home()}/.cursor/worktrees", has_setup=_has_setup)
