"""worktrunk. Its worktrees lie beside the repo."""

from crewd.tools import their_files
from crewd.tools.tool import Tool


def _has_setup(checkout: str) -> bool:
    settings = their_files.table(f"{checkout}/.config/wt.toml")
    return their_files.has_command(settings, "pre-start", "post-start", "pre-create", "post-create")


TOOL = Tool(name="worktrunk", repo_root="{repo}.*", has_setup=_has_setup)
