"""Windsurf."""

from crewd.files import paths
from crewd.tools import their_files
from crewd.tools.tool import Tool


def _has_setup(checkout: str) -> bool:
    return their_files.has_command(
        their_files.table(f"{checkout}/.windsurf/hooks.json", "hooks"), "post_setup_worktree"
    )


TOOL = Tool(name="Windsurf", central_folder=lambda: f"{paths.home()}/.windsurf/worktrees", has_setup=_has_setup)
