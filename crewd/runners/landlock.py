"""Landlock: the hook sees the real filesystem, and the kernel denies all but the grants. It needs no install."""

import os
import socket
import sys
import tempfile

from crewd import process
from crewd.process import SHELL, Launch
from crewd.runners import grants, places, tool_config
from crewd.runners.request import Request
from crewd.system import confine

_DEVICES = ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom"]
_TRY_TO_CONNECT = (
    "import socket, sys\ntry: socket.socket(socket.AF_UNIX).connect(sys.argv[1])\nexcept PermissionError: 0"
)


def _confinement(read: list[str], write: list[str], network: bool) -> tuple[int, list[str], list[str], bool, bool]:
    abi = confine.abi()
    # Until Landlock can tell one socket's path from another's, seccomp denies them all.
    return abi, read, [*_DEVICES, *write], abi >= confine.UNIX_SOCKET_ABI, network


def obstacle() -> str | None:
    if confine.abi() < confine.OLDEST_ABI:
        return "Landlock needs Linux 5.19 or later, with `landlock` in the kernel's lsm= list"
    if os.uname().machine not in confine.MACHINES:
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
    git_files = grants.carve([request.common], grants.git_configs_with_tokens(request), [])
    read = [*granted.read, *git_files, request.admin, "/proc", *_workspace_files(request.tree)]
    env = granted.env | {"XDG_STATE_HOME": f"{request.scratch}/state"}
    confinement = _confinement(read, granted.write, request.settings.sandbox.network)
    return Launch([*SHELL, request.command], env, request.cwd, confinement)


def _workspace_files(tree: str) -> list[str]:
    found: list[str] = []
    while tree != "/":
        tree = os.path.dirname(tree)
        files = (os.path.join(tree, name) for name in places.WORKSPACE_FILES)
        found += (file for file in files if os.path.isfile(file) and not os.path.islink(file))
    return [
        file for file in found if file.endswith(("package.json", "tsconfig.json")) or not tool_config.holds_tokens(file)
    ]
