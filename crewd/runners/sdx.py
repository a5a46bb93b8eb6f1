"""Docker Sandboxes: the command runs in a sandbox that already exists and mounts the repo."""

import shutil

from crewd import process
from crewd.errors import CrewdError
from crewd.process import Launch
from crewd.runners.request import Request

_KILL_BY_VARIABLE = r"""
for p in /proc/[0-9]*; do
  tr '\0' '\n' 2>/dev/null <"$p/environ" | grep -qxF "$1" && kill -9 "${p#/proc/}"
done; :
"""
_TAG = "CREWD_HOOK"


def obstacle() -> str | None:
    return None if shutil.which("sbx") else "Docker Sandboxes' `sbx` is not installed"


def launch(request: Request) -> Launch:
    settings = request.settings
    if not settings.sandbox.network:
        raise CrewdError("the sdx runner cannot turn the network off", "set the sandbox's own network policy")
    # The sandbox has its own PATH, proxy and certificates. Only names are in argv; `sbx` looks their values up.
    env = {**request.env, _TAG: request.env["CREWD_WORKTREE_ID"]}
    wanted = settings.build_secrets + settings.prepare.env
    passed = [part for name in sorted(env) if name.startswith("CREWD_") or name in wanted for part in ("-e", name)]
    argv = [
        process.program("sbx"),
        "exec",
        *passed,
        "-w",
        request.cwd,
        settings.sandbox.name,
        "sh",
        "-c",
        request.command,
    ]
    return Launch(argv, env, request.cwd)


def halt(request: Request) -> Launch:
    """Ends the hook's processes inside the sandbox, which killing the client may not."""
    mark = f"{_TAG}={request.env['CREWD_WORKTREE_ID']}"
    argv = [process.program("sbx"), "exec", request.settings.sandbox.name, "sh", "-c", _KILL_BY_VARIABLE, "sh", mark]
    return Launch(argv, request.env, "/")
