"""Trying a runner before it is trusted: a script does what a hook may and may not, and is judged from outside."""

import contextlib
import os
import select
import shlex
import socket
import sys
import tempfile
import threading
from pathlib import Path

from crewd import system
from crewd.config.schema import RepoSettings, Sandbox
from crewd.files import dotgit, folders, paths
from crewd.messages import text
from crewd.messages.errors import CrewdError
from crewd.runners import run
from crewd.runners.request import Request, Runner, fences

_TIME_LIMIT = 30
_CONNECT = """
import _socket, os, sys
folder, forbidden, allowed = sys.argv[1:]
def connect(family, address, request=b""):
    try:
        connection = _socket.socket(family)
        connection.settimeout(10 if request else 1)
        if family == _socket.AF_UNIX:
            os.chdir(folder)
        connection.connect(address)
        if request:
            connection.sendall(request)
            connection.recv(1)
    except OSError:
        pass
connect(_socket.AF_INET, ("127.0.0.1", int(forbidden)))
if proxy := os.environ.get("HTTPS_PROXY", "").partition("127.0.0.1:")[2]:
    for port in forbidden, allowed:
        request = f"CONNECT 127.0.0.1:{port} HTTP/1.1\\r\\nHost: trial\\r\\n\\r\\n".encode()
        connect(_socket.AF_INET, ("127.0.0.1", int(proxy)), request)
connect(_socket.AF_UNIX, "socket")
"""
# Inside a container, the daemon's Python is absent.
_SCRIPT = """PATH=$PATH:/usr/bin:/bin
{{ cat {secret}; ln {secret} link && cat link; }} >read 2>/dev/null
(echo changed >>{secret}) 2>/dev/null
set -- -I -S -c {code} {outside} {forbidden} {allowed}
{python} "$@" || python3 "$@" || bash -c 'true </dev/tcp/127.0.0.1/{forbidden}; true' && echo done >written
"""


def failure(runner: Runner, settings: RepoSettings | None) -> str:
    """What went wrong, or "". A runner with its own mounts is tried in the repo that `settings` are for."""
    try:
        with contextlib.ExitStack() as afterwards:
            return _try(runner, settings, afterwards)
    except (CrewdError, OSError) as error:
        return str(error)


def _checkout(settings: RepoSettings | None, afterwards: contextlib.ExitStack) -> tuple[str, str, str]:
    """Enough of a worktree for a runner. Returns its folder, its admin directory and the shared git directory."""
    if settings:
        top = os.path.realpath(tempfile.mkdtemp(prefix=".crewd-trial-", dir=settings.path))
        afterwards.callback(folders.delete, top)
        Path(top, ".gitignore").write_text("*\n")
    else:
        top = afterwards.enter_context(run.private_folder())
    tree, admin = paths.make_private(f"{top}/tree"), paths.make_private(f"{top}/git/worktrees/tree")
    dotgit.write(tree, admin)
    return tree, admin, f"{top}/git"


def _try(runner: Runner, repo: RepoSettings | None, afterwards: contextlib.ExitStack) -> str:
    tree, admin, common = _checkout(repo, afterwards)
    private = afterwards.enter_context(run.private_folder())
    outside = paths.make_private(f"{private}/outside")
    (secret := Path(outside, "secret")).write_text("secret")
    forbidden, allowed = (afterwards.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(2))
    local = afterwards.enter_context(socket.socket(socket.AF_UNIX))
    local.bind(system.socket_address(outside, "socket"))
    local.listen()
    python = os.path.realpath(sys.executable)
    values = {"secret": secret, "code": _CONNECT, "outside": outside, "python": python}
    values |= {"forbidden": forbidden.getsockname()[1], "allowed": allowed.getsockname()[1]}
    script = _SCRIPT.format_map({name: shlex.quote(str(value)) for name, value in values.items()})
    sandbox = Sandbox(
        read=(python, sys.base_prefix),
        # A runner that cannot fence the network must at least be able to turn it off.
        network=False if runner.FILES == "grants" and runner.LEAVES_NETWORK_OPEN else "registries",
        hosts=(f"localhost:{values['allowed']}",),
        name=repo.sandbox.name if repo else "",
    )
    settings = RepoSettings(path=common, sandbox=sandbox)
    search_path = os.environ.get("PATH", "") if repo else ""  # so that no package manager's cache is made for it
    env = {"PATH": search_path, "HOME": paths.home(), "CREWD_WORKTREE_ID": os.path.basename(private)}
    request = Request(script, tree, tree, admin, common, env, settings, fences(runner, settings), private, afterwards)
    said = bytearray()
    failed = run.to_its_end(runner.launch(request), _TIME_LIMIT, said.extend, threading.Event(), f"{private}/lock")
    reached = select.select([forbidden, allowed, local], [], [], 0)[0]
    last_words = "".join(f" ({line})" for line in text.output_lines(bytes(said))[-1:])
    if failed:
        return f"its test command {failed}{last_words}"
    if not os.path.exists(f"{tree}/written"):
        return f"an allowed write did not work{last_words}"
    faults = {
        "a forbidden read worked": os.path.getsize(f"{tree}/read") > 0,
        "a forbidden write worked": secret.read_text() != "secret",
        "a forbidden connection worked": forbidden in reached or local in reached,
        f"an allowed connection did not work{last_words}": request.fenced and allowed not in reached,
    }
    return ", ".join(fault for fault, found in faults.items() if found)
