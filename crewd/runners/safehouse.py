"""Agent Safehouse, on macOS. Its own policy suits an agent; a last profile narrows that to what a hook needs."""

import os
import shlex
import shutil

from crewd import documents, paths, process, text
from crewd.errors import CrewdError
from crewd.process import Launch
from crewd.runners import grants, places
from crewd.runners.request import Request

_MAC_CACHES = ("pip", "uv", "pnpm", "Yarn", "node-gyp", "go-build", "pypoetry", "ms-playwright", "mise")
_SETTINGS_WITH_TOKENS = (
    ".npmrc",
    ".yarnrc",
    ".yarnrc.yml",
    ".gitconfig",
    "{config}/git",
    "{config}/pip",
    "{config}/uv",
)


def obstacle() -> str | None:
    return (
        None
        if shutil.which("safehouse")
        else "Safehouse is not installed (`brew install eugene1g/safehouse/agent-safehouse`)"
    )


def _rule(verdict: str, places_named: list[str]) -> str:
    quoted = (os.path.realpath(path).replace("\\", "\\\\").replace('"', '\\"') for path in places_named)
    return f"({verdict} {' '.join(f'(subpath {chr(34)}{path}{chr(34)})' for path in quoted)})\n" if places_named else ""


def _profile(request: Request, granted: grants.Grants, write: list[str]) -> str:
    """The last rule that matches wins."""
    settings = request.settings
    private = [*grants.secret_places(), *map(grants.at_home, _SETTINGS_WITH_TOKENS), settings.path, *settings.roots()]
    own_reads = [request.common, request.admin, *map(settings.expand, settings.sandbox.read)]
    return (
        _rule("deny file-write*", [paths.home(), settings.path])
        + _rule("deny file-read-data", private)
        + _rule("allow file-read*", own_reads)
        + _rule("allow file-read* file-write*", write)
        + _rule("deny file-write*", [request.common, request.admin, f"{request.tree}/.git"])
        + _rule("deny file-read-data", grants.git_configs_with_tokens(request))
        + ("" if settings.sandbox.network else "(deny network*)\n")
    )


def launch(request: Request) -> Launch:
    granted = grants.grants(request)
    read = [path for path in granted.read if path not in places.SYSTEM and os.path.exists(path)]
    write = [*filter(os.path.exists, granted.write)]
    if odd := next((path for path in read + write if ":" in path or not path.isprintable()), None):
        raise CrewdError(f"Safehouse cannot be given the path {odd}", "rename it without colons or control characters")
    caches = [f"{paths.home()}/Library/Caches/{name}" for name in _MAC_CACHES]
    profile = f"{request.scratch}/crewd.sb"
    documents.write_whole(profile, os.fsencode(_profile(request, granted, write + caches)), durable=False)
    # Safehouse puts what it passes on the command line of `env -i`, so anything secret goes by file.
    private = request.settings.build_secrets + request.settings.prepare.env
    hidden = [name for name, value in granted.env.items() if name in private or text.URL_LOGIN.search(value)]
    exports = "".join(f"export {shlex.quote(f'{name}={granted.env[name]}')}\n" for name in hidden)
    documents.write_whole(f"{request.scratch}/secrets", os.fsencode(exports), durable=False)
    env = {name: value for name, value in granted.env.items() if name not in hidden}
    argv = [
        process.program("safehouse"),
        f"--workdir={request.tree}",
        f"--add-dirs={':'.join(write)}",
        f"--add-dirs-ro={':'.join([*read, request.common])}",
        f"--append-profile={profile}",
        f"--env-pass={','.join(sorted(env))}",
        *("sh", "-c", '. "$0" && exec "$@"', f"{request.scratch}/secrets"),
        *("sh", "-c", request.command),
    ]
    return Launch(argv, env, request.cwd)
