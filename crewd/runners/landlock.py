"""Landlock: the hook sees the real filesystem, and the kernel denies all but the grants. It needs no install."""

import os
import socket
import sys
import tempfile
from typing import Final

from crewd.processes import process
from crewd.processes.process import SHELL, Confinement, Launch
from crewd.runners import git_view, grants, tool_config
from crewd.runners.request import Request
from crewd.system import confine, seccomp

FILES: Final = "grants"
LEAVES_NETWORK_OPEN = True
_DEVICES = ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom"]
_TRY_TO_CONNECT = (
    "import socket, sys\ntry: socket.socket(socket.AF_UNIX).connect(sys.argv[1])\nexcept PermissionError: 0"
)


def _confinement(read: list[str], write: list[str], network: bool) -> Confinement:
    abi = confine.abi()
    # Until Landlock can tell one socket's path from another's, seccomp denies them all.
    return Confinement(abi, read, [*_DEVICES, *write], unix_sockets=abi >= confine.UNIX_SOCKET_ABI, network=network)


def obstacle() -> str | None:
    if confine.abi() < confine.OLDEST_ABI:
        return "Landlock needs Linux 5.19 or later, with `landlock` in the kernel's lsm= list"
    if os.uname().machine not in seccomp.MACHINES:
        return f"Landlock needs a seccomp filter, and crewd has none for {os.uname().machine}"
    with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as listener:
        listener.bind(f"{folder}/s")
        listener.listen()
        listener.setblocking(False)
        argv = [sys.executable, "-I", "-S", "-c", _TRY_TO_CONNECT, f"{folder}/s"]
        failure = process.supervise(Launch(argv, {}, "/", _confinement(["/"], [], True)), 20, len)
        try:
            listener.accept()[0].close()
        except BlockingIOError:
            return f"a test of Landlock {failure}" if failure else None
    return "Landlock does not block Unix sockets on this kernel"


def launch(request: Request) -> Launch:
    granted = grants.grants(request)
    # Landlock cannot show a file with a token taken out, so such a file is denied whole.
    git_files = grants.carve(
        [request.common, request.admin], tool_config.withheld(request, tool_config.of_git(request)), []
    )
    read = [*granted.read, *git_files, "/proc", *grants.files_above(request)]
    env = grants.variables(request) | git_view.through_wrapper(request)
    env |= {"XDG_STATE_HOME": f"{request.scratch}/state"}
    confinement = _confinement(read, granted.write, bool(request.settings.sandbox.network))
    return Launch([*SHELL, request.command], env, request.cwd, confinement, mend=request.admin)
