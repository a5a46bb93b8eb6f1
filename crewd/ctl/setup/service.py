"""The user service, whichever manager runs it."""

import contextlib
import os
import sys
import time
from typing import Protocol

from crewd import __version__, paths
from crewd.config import load
from crewd.ctl import client
from crewd.ctl.setup import launchd, shipped, systemd
from crewd.ctl.terminal import short
from crewd.errors import CrewdError, NoDaemonError
from crewd.prepare import environment

_CARRIED = (
    *("CREWD_HOME", "XDG_STATE_HOME", "CLAUDE_CONFIG_DIR", "WORKTREE_GC", "WORKTREE_BOOTSTRAP"),
    *("WORKTREE_GC_GRACE_MIN", "AGENTIC_WORKTREE_BOOTSTRAP_CMD", "AGENTIC_WORKTREE_ENV_GLOBS"),
)
_SET_BY_THE_MANAGER = ("HOME", "USER", "LOGNAME", "SHELL", "TMPDIR")
_ANSWERS_WITHIN = 20


class Manager(Protocol):
    def file(self) -> str: ...

    def pid(self) -> int | None: ...

    def install(self, command: list[str], env: dict[str, str]) -> None: ...

    def uninstall(self) -> None: ...


MANAGER: Manager = launchd if sys.platform == "darwin" else systemd


def carried_environment() -> dict[str, str]:
    """What hooks need from the user's shell. No secret: the unit's settings show to every local user."""
    env = environment.ambient(()) | {name: os.environ[name] for name in _CARRIED if name in os.environ}
    if "CREWD_HOME" in env:
        env["CREWD_HOME"] = os.path.dirname(paths.runtime())
    return environment.without_logins({name: value for name, value in env.items() if name not in _SET_BY_THE_MANAGER})


def install() -> tuple[str, str]:
    repos = load.load().settings.repos
    with contextlib.suppress(NoDaemonError):
        if (pid := client.call("ping")["pid"]) != MANAGER.pid():
            raise CrewdError(f"crewd is already running outside the service (pid {pid})", "stop it and install again")
    MANAGER.install(shipped.command("crewd"), carried_environment())
    deadline = time.monotonic() + _ANSWERS_WITHIN
    while time.monotonic() < deadline:
        with contextlib.suppress(NoDaemonError):
            client.call("ping")
            then = "" if repos else " Add a repo with `crewctl add PATH`."
            return MANAGER.file(), f"crewd {__version__} is running, from {short(MANAGER.file())}.{then}"
        time.sleep(0.05)
    raise CrewdError("the service was installed but does not answer", "see `crewctl logs` and `crewctl doctor`")


def uninstall() -> tuple[str, str]:
    if not os.path.exists(MANAGER.file()):
        return MANAGER.file(), "The service is not installed."
    MANAGER.uninstall()
    return MANAGER.file(), "The service is stopped and removed. Settings and the trash are kept."
