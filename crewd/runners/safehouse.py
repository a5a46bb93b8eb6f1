"""Agent Safehouse, on macOS. Its own policy suits an agent; a last profile narrows that to what a hook needs."""

import os
import shlex
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Final

from crewd.files import documents, paths
from crewd.messages.errors import CrewdError
from crewd.processes import process
from crewd.processes.process import SHELL, Launch
from crewd.runners import grants, known_paths, tool_config
from crewd.runners.request import Request

FILES: Final = "grants"
LEAVES_NETWORK_OPEN = False
_MAC_CACHES = ("pip", "uv", "pnpm", "Yarn", "node-gyp", "go-build", "pypoetry", "ms-playwright", "Cypress", "mise")
_MAC_TOOLCHAINS = ("Library/Application Support/fnm",)
# A rule for one operation can outrank a later rule for its whole family, so both are named.
_READ = "file-read* file-read-data"
_LOAD_VARIABLES = '. "$0" && /bin/rm "$0" && exec "$@"'


def obstacle() -> str | None:
    if shutil.which("safehouse"):
        return None
    return "Safehouse is not installed (`brew install eugene1g/safehouse/agent-safehouse`)"


def _rule(verdict: str, named: Iterable[str], kind: str = "subpath") -> str:
    escaped = (os.path.realpath(path).replace("\\", "\\\\").replace('"', '\\"') for path in named)
    filters = " ".join(f'({kind} "{path}")' for path in escaped)
    return f"({verdict} {filters})\n" if filters else ""  # with no filter, a rule covers everything


def _profile(request: Request, read: list[str], write: list[str]) -> str:
    """The last rule that matches wins."""
    settings, home = request.settings, paths.home()
    private = [home, settings.path, *settings.roots(), *grants.secret_places()]
    read = [*read, *grants.files_above(request), *map(known_paths.at_home, _MAC_TOOLCHAINS)]
    write = [*write, *(f"{home}/Library/Caches/{name}" for name in _MAC_CACHES)]
    return (
        _rule("deny file-read-data file-write*", private)
        + _rule(f"allow {_READ}", map(str, Path(request.tree).parents), "literal")
        + _rule(f"allow {_READ}", read)
        + _rule(f"allow {_READ} file-write*", write)
        + _rule("deny file-write*", [request.common, request.admin])
        # A bare repo can have its worktrees inside it.
        + _rule("allow file-write*", [request.tree])
        + _rule("deny file-write*", [f"{request.tree}/.git"])
        + _rule("deny file-read-data", tool_config.withheld(request, tool_config.of_git(request)))
        + "(deny lsopen)\n"  # an app that `open` starts is outside the sandbox
        + ("" if settings.sandbox.network else "(deny network-outbound network-inbound network-bind)\n")
    )


def _write(request: Request, name: str, content: str) -> str:
    documents.write_whole(file := f"{request.scratch}/{name}", os.fsencode(content), durable=False)
    return file


def launch(request: Request) -> Launch:
    granted, env = grants.grants(request), grants.variables(request)
    read = [path for path in granted.read if path not in known_paths.SYSTEM and os.path.exists(path)]
    read += [request.common, request.admin]
    write = [*filter(os.path.exists, granted.write)]
    if odd := next((path for path in read + write if ":" in path or not path.isprintable()), None):
        raise CrewdError(f"Safehouse cannot be given the path {odd}", "rename it without colons or control characters")
    # Safehouse puts the variables that it passes on the command line of `env -i`, so they go by file instead.
    exports = (f"export {name}={shlex.quote(value)}\n" for name, value in env.items() if name.isidentifier())
    argv = [
        process.program("safehouse"),
        # With a workdir it would grant the other worktrees, and obey a `.safehouse` file that the user once trusted.
        "--workdir=",
        f"--add-dirs={':'.join(write)}",
        f"--add-dirs-ro={':'.join(read)}",
        f"--append-profile={_write(request, 'crewd.sb', _profile(request, read, write))}",
        "--",
        *(*SHELL, _LOAD_VARIABLES, _write(request, "variables", "".join(exports))),
        *(*SHELL, request.command),
    ]
    return Launch(argv, {name: env[name] for name in env.keys() & {"PATH", "HOME", "TMPDIR"}}, request.cwd)
