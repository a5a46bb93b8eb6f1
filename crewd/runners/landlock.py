"""Landlock: the hook sees the real filesystem, and the kernel denies all but the grants. It needs no install."""

import os
from typing import Final

from crewd.processes.process import SHELL, Confinement, Launch
from crewd.runners import git_view, grants, tool_config
from crewd.runners.request import Request
from crewd.system import confine, seccomp

FILES: Final = "grants"
LEAVES_NETWORK_OPEN = True
_DEVICES = ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom"]


def obstacle() -> str | None:
    if confine.abi() < confine.OLDEST_ABI:
        return "Landlock needs Linux 5.19 or later, with `landlock` in the kernel's lsm= list"
    if os.uname().machine not in seccomp.MACHINES:
        return f"Landlock needs a seccomp filter, and crewd has none for {os.uname().machine}"
    return None


def launch(request: Request) -> Launch:
    granted = grants.grants(request)
    # Landlock cannot show a file with a token taken out, so such a file is denied whole.
    git_files = grants.carve(
        [request.common, request.admin], tool_config.withheld(request, tool_config.of_git(request)), []
    )
    read = [*granted.read, *git_files, "/proc", *grants.files_above(request)]
    env = grants.variables(request, granted) | git_view.through_wrapper(request)
    env |= {"XDG_STATE_HOME": f"{request.scratch}/state"}
    abi = confine.abi()
    confinement = Confinement(
        abi,
        read,
        [*_DEVICES, *granted.write],
        # Until Landlock can tell one socket's path from another's, seccomp denies them all.
        unix_sockets=abi >= confine.UNIX_SOCKET_ABI,
        network=bool(request.settings.sandbox.network),
    )
    return Launch([*SHELL, request.command], env, request.cwd, confinement, mend=request.admin)
