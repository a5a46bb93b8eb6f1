"""The user service, whichever manager runs it."""

import contextlib
import io
import os
import sys
import time
from typing import Protocol

from crewd import __version__
from crewd.ctl import client, repos
from crewd.ctl.install import launchd, service_environment, shipped, systemd
from crewd.ctl.terminal import short
from crewd.files import paths
from crewd.messages.errors import CrewdError, NoDaemonError
from crewd.wire.replies import Ping

_ANSWERS_WITHIN = 20
_PATIENCE = 5


class Manager(Protocol):
    def file(self) -> str: ...

    def pid(self) -> int | None: ...

    def install(self, command: list[str], env: dict[str, str]) -> None: ...

    def uninstall(self) -> None: ...


MANAGER: Manager = launchd if sys.platform == "darwin" else systemd


def ping() -> Ping | None:
    """None when no daemon runs. Raises CrewdError when one runs and does not answer."""
    # The client's remark on another version would only tell the user to do what they are doing.
    with contextlib.suppress(NoDaemonError), contextlib.redirect_stderr(io.StringIO()):
        return client.call("ping", _PATIENCE)
    return None


def _answering_pid() -> int | None:
    try:
        daemon = ping()
    except CrewdError:
        return None
    return daemon["pid"] if daemon else None


def install() -> tuple[str, str]:
    settings = repos.config().settings
    left_out = service_environment.left_out(settings)
    if (pid := _answering_pid()) and pid != MANAGER.pid():
        raise CrewdError(f"crewd is already running outside the service (pid {pid})", "stop it and install again")
    MANAGER.install(shipped.command("crewd"), service_environment.variables(settings))
    deadline = time.monotonic() + _ANSWERS_WITHIN
    while not _answering_pid():
        if time.monotonic() > deadline:
            raise CrewdError("the service was installed but does not answer", "see `crewctl logs` and `crewctl doctor`")
        time.sleep(0.05)
    file = MANAGER.file()
    sentences = [f"crewd {__version__} is running, from {short(file)}."]
    if not (settings.repos or settings.discover):
        sentences.append("`crewctl setup` finds your repos, and `crewctl add PATH` adds one.")
    if left_out:
        sentences.append(
            f"Secrets are not carried over. If hooks need {', '.join(left_out)}, "
            f"use {short(paths.config('secrets.env'))} and build_secrets."
        )
    return file, " ".join(sentences)


def uninstall() -> tuple[str, str]:
    file = MANAGER.file()
    if not os.path.exists(file):
        return file, "The service is not installed."
    MANAGER.uninstall()
    return file, "The service is stopped and removed. Settings and the trash are kept."
