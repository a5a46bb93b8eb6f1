"""claude-squad."""

from crewd.files import paths
from crewd.tools.tool import Tool

TOOL = Tool(name="claude-squad", central_folder=lambda: f"{paths.home()}/.claude-squad/worktrees", needs_branch=True)
