"""Orca."""

from crewd.files import paths
from crewd.tools import their_files
from crewd.tools.tool import Tool


def _has_setup(checkout: str) -> bool:
    return their_files.has_line(f"{checkout}/orca.yaml", r"^\s+setup:\s*[^\s#]")


TOOL = Tool(name="Orca", central_folder=lambda: f"{paths.home()}/orca/workspaces", has_setup=_has_setup)
