"""Docker Sandboxes: the command runs in a sandbox that already exists and mounts the repo."""

import fnmatch
import os
import shutil
from collections.abc import Mapping
from typing import Final

from msgspec import structs

from crewd.messages.errors import CrewdError
from crewd.processes import process
from crewd.processes.process import Launch
from crewd.runners.request import Request

FILES: Final = "own mounts"
LEAVES_NETWORK_OPEN = True
# Repeated, since a process may start another between the listing and its end.
_KILL_BY_VARIABLE = r"""
for pass in 1 2 3 4 5; do
  found=$(grep -lzxF "$1" /proc/[0-9]*/environ 2>/dev/null | cut -d/ -f3)
  [ -n "$found" ] || break
  kill -9 $found 2>/dev/null
done; :
"""
_FOR_THE_CLIENT = ("XDG_RUNTIME_DIR", "XDG_STATE_HOME", "DBUS_SESSION_BUS_ADDRESS")
"""How `sbx` may find its daemon and the keyring. They do not enter the sandbox."""
_TAG = "CREWD_HOOK"


def obstacle() -> str | None:
    return None if shutil.which("sbx") else "Docker Sandboxes' `sbx` is not installed"


def launch(request: Request) -> Launch:
    settings = request.settings
    if not settings.sandbox.network:
        raise CrewdError("the sdx runner cannot turn the network off", "set the sandbox's own network policy")
    # The sandbox has its own PATH, proxy and certificates. Only names are in argv; `sbx` looks their values up.
    env = {**request.env, _TAG: request.env["CREWD_WORKTREE_ID"]}
    wanted = ("CREWD_*", *settings.build_secrets, *settings.prepare.env)
    names = sorted({name for pattern in wanted for name in fnmatch.filter(env, pattern)})
    options = [*(part for name in names for part in ("-e", name)), "-w", request.cwd]
    hook = _exec([*options, settings.sandbox.name, "sh", "-c", request.command], env)
    return structs.replace(hook, mend=request.admin, halt=_halt(request))


def _halt(request: Request) -> Launch:
    """Ends the hook's processes inside the sandbox, which may outlive the client."""
    mark = f"{_TAG}={request.env['CREWD_WORKTREE_ID']}"
    return _exec([request.settings.sandbox.name, "sh", "-c", _KILL_BY_VARIABLE, "sh", mark], request.env)


def _exec(arguments: list[str], env: Mapping[str, str]) -> Launch:
    own = {name: os.environ[name] for name in _FOR_THE_CLIENT if name in os.environ}
    # The client may start its own daemon, which is not the hook's to end.
    return Launch([process.program("sbx"), "exec", *arguments], {**own, **env}, "/", linger=True)
