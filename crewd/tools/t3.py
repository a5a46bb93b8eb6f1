"""T3 Code."""

from crewd.files import paths
from crewd.tools import their_files
from crewd.tools.tool import Tool


def _has_setup(checkout: str) -> bool:
    return their_files.has_line(f"{checkout}/t3.json", r'"runOnWorktreeCreate"\s*:\s*true')


TOOL = Tool(
    name="T3 Code", central_folder=lambda: f"{paths.home()}/.t3/worktrees", has_setup=_has_setup, needs_branch=True
)
