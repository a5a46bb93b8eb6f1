"""The service as a launchd agent."""

import os
import plistlib
import re
import subprocess
import time

from crewd.ctl.install import shipped
from crewd.files import documents, paths
from crewd.messages import text
from crewd.messages.errors import CrewdError
from crewd.processes import process

LABEL = "dev.crewd.daemon"
_UNLOADS_WITHIN = 25


def _launchctl(*args: str, check: bool = True) -> subprocess.CompletedProcess[bytes]:
    done = process.run([process.program("launchctl"), *args])
    if check and done.returncode:
        hint = "it needs a desktop login, and crewd allowed under Login Items; over ssh alone, run `crewd` yourself"
        raise CrewdError(f"launchctl {args[0]} failed: {' '.join(text.output_lines(done.stderr))}", hint)
    return done


def _target() -> str:
    return f"gui/{os.getuid()}/{LABEL}"


def file() -> str:
    return os.path.join(paths.home(), "Library/LaunchAgents", f"{LABEL}.plist")


def pid() -> int | None:
    # `list`, since Apple says that the output of `print` is not for programs.
    found = re.search(rf"^(\d+)\s+\S+\s+{re.escape(LABEL)}$", os.fsdecode(_launchctl("list", check=False).stdout), re.M)
    return int(found[1]) if found else None


def render(command: list[str], env: dict[str, str]) -> bytes:
    # launchd never rotates this file, so the daemon writes to it only what comes before its own log starts.
    own = {"ProgramArguments": [*command, "--quiet"], "StandardErrorPath": paths.state("logs", "launchd.log")}
    return plistlib.dumps(
        plistlib.loads(shipped.template(f"launchd/{LABEL}.plist")) | own | {"EnvironmentVariables": env}
    )


def _unload() -> None:
    """`bootout` returns before the job has gone, and `bootstrap` fails until it has."""
    _launchctl("bootout", _target(), check=False)
    deadline = time.monotonic() + _UNLOADS_WITHIN
    while _launchctl("print", _target(), check=False).returncode == 0 and time.monotonic() < deadline:
        time.sleep(0.1)


def install(command: list[str], env: dict[str, str]) -> None:
    paths.make_private(paths.state("logs"))
    documents.write_whole(file(), render(command, env), mode=0o644)
    _unload()
    _launchctl("enable", _target())
    _launchctl("bootstrap", f"gui/{os.getuid()}", file())


def uninstall() -> None:
    _unload()
    os.unlink(file())
