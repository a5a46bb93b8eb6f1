"""The `none` runner: the command runs on the host, as the user."""

from typing import Final

from crewd.processes.process import SHELL, Launch
from crewd.runners.request import Request

FILES: Final = "all"
LEAVES_NETWORK_OPEN = False


def obstacle() -> str | None:
    return None


def launch(request: Request) -> Launch:
    return Launch([*SHELL, request.command], request.env, request.cwd, linger=True)
