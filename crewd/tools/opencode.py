"""OpenCode."""

from crewd.files import paths
from crewd.tools.tool import Tool

TOOL = Tool(name="OpenCode", central_folder=lambda: f"{paths.xdg('XDG_DATA_HOME', '.local/share')}/opencode/worktree")
