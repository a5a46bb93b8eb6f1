"""VS Code. It shares its folder with Copilot CLI."""

from crewd.tools import their_files
from crewd.tools.tool import Tool


def _has_setup(checkout: str) -> bool:
    return their_files.has_line(f"{checkout}/.vscode/tasks.json", r'"runOn"\s*:\s*"worktreeCreated"')


TOOL = Tool(name="VS Code", repo_root="{repo}.worktrees", has_setup=_has_setup, needs_branch=True)
