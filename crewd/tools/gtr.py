"""gtr, the git worktree runner."""

from crewd.tools import their_files
from crewd.tools.tool import Tool


def _has_setup(checkout: str) -> bool:
    return their_files.has_line(f"{checkout}/.gtrconfig", r"(?i)^\s*postCreate\s*=\s*\S")


TOOL = Tool(name="gtr", repo_root="{repo}-worktrees", has_setup=_has_setup)
