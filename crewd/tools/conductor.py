"""Conductor."""

from crewd.files import paths
from crewd.tools import their_files
from crewd.tools.tool import Tool


def _has_setup(checkout: str) -> bool:
    files = ".conductor/settings.toml", ".conductor/settings.local.toml", "conductor.json"
    return any(their_files.has_command(their_files.table(f"{checkout}/{file}", "scripts"), "setup") for file in files)


TOOL = Tool(name="Conductor", central_folder=lambda: f"{paths.home()}/conductor/workspaces", has_setup=_has_setup)
