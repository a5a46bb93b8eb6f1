"""What a sandboxed hook may read and write. Whatever is not granted here is out of its reach."""

import contextlib
import os
import shutil
from collections.abc import Iterable
from pathlib import Path

from msgspec import Struct

from crewd.files import folders, paths
from crewd.runners import known_paths, pnpm, tokens, tool_config, toolchains
from crewd.runners.known_paths import at_home
from crewd.runners.request import Request


class Grants(Struct, frozen=True):
    read: list[str]
    write: list[str]


def secret_places() -> list[str]:
    own = [paths.config(), paths.state(), paths.runtime(), paths.claude()]
    return [os.path.realpath(path) for path in (*map(at_home, known_paths.CREDENTIALS), *own) if os.path.exists(path)]


def prefixes(tops: Iterable[str]) -> tuple[str, ...]:
    """For `str.startswith`, which tests a path against all of them in one call."""
    return tuple(f"{top.rstrip('/')}/" for top in tops)


def outermost(granted: Iterable[str]) -> list[str]:
    unique = list(dict.fromkeys(granted))
    inside = prefixes(unique)
    return [path for path in unique if path == "/" or not path.startswith(inside)]


def carve(granted: Iterable[str], secrets: list[str], fenced: list[str]) -> list[str]:
    """Split grants so that none covers a secret, or the whole of a `fenced` folder such as the home directory."""
    in_secret = prefixes(secrets)
    too_wide = folders.ancestors(filter(os.path.exists, secrets + fenced))
    pieces: list[str] = []
    pending = [os.path.normpath(path) for path in dict.fromkeys(granted)]
    for path in filter(os.path.exists, pending):
        real = os.path.realpath(path)
        if real in fenced or f"{real}/".startswith(in_secret):
            continue
        if real.rstrip("/") not in too_wide:
            pieces += [real, path]
        elif os.access(real, os.R_OK):
            # A link that leads out of the folder was not granted with it.
            inside = prefixes([real])
            pending += (child for child in folders.children(real) if os.path.realpath(child).startswith(inside))
    return outermost(pieces)


def _make(folder: str) -> None:
    with contextlib.suppress(OSError):
        os.makedirs(folder, exist_ok=True)


def _caches(request: Request, pnpm_store: str) -> list[str]:
    caches = [request.env[name] for name in known_paths.CACHE_VARIABLES if os.path.isabs(request.env.get(name, ""))]
    for program, used in known_paths.CACHES.items():
        wanted = list(map(at_home, used))
        if program in ("npm", "pnpm"):
            wanted.append(pnpm_store)
        caches += wanted if shutil.which(program, path=request.env.get("PATH")) else filter(os.path.isdir, wanted)
    if pnpm_store in caches:
        caches += pnpm.locks()
    if os.getuid() == 0 and os.path.isdir(known_paths.ROOTS_YARN_CACHE):
        caches.append(known_paths.ROOTS_YARN_CACHE)
    for cache in caches:
        if not os.path.isdir(cache):
            _make(cache)
    return caches


def _toolchains(request: Request) -> list[str]:
    search_path = request.env.get("PATH", "")
    if shutil.which("uv", path=search_path):
        # Were it absent, uv would put a Python in bubblewrap's throwaway home, and the virtualenv would lose it.
        _make(request.env.get("UV_PYTHON_INSTALL_DIR") or at_home("{data}/uv/python"))
    named = [request.env.get(name, "") for name in known_paths.TOOLCHAIN_VARIABLES + known_paths.CERTIFICATE_VARIABLES]
    return [*map(at_home, known_paths.TOOLCHAINS), *filter(os.path.isabs, named), *toolchains.on_path(search_path)]


def grants(request: Request) -> Grants:
    """Everything but the git directories, which each runner protects in its own way."""
    settings, in_place = request.settings, tool_config.in_place(request.env)
    home, checkout = os.path.realpath(paths.home()), os.path.realpath(settings.path)
    secrets = [*secret_places(), *map(os.path.realpath, tool_config.withheld(request, in_place))]
    if not paths.within(home, checkout):  # a repo of dotfiles holds the toolchains too
        secrets.append(checkout)
    fenced = [home, checkout, *map(os.path.realpath, (*settings.roots(), "/tmp", "/run"))]
    caches = carve(_caches(request, pnpm.store(request)), secrets, fenced)
    read = [*known_paths.SYSTEM, "/etc/resolv.conf", *in_place, *tool_config.certificates(), *_toolchains(request)]
    return Grants(
        read=[*carve(read, secrets, fenced), *_with_targets(map(settings.expand, settings.sandbox.read))],
        write=[*caches, *_with_targets(map(settings.expand, settings.sandbox.write)), request.scratch, request.tree],
    )


def variables(request: Request, granted: Grants) -> dict[str, str]:
    """The hook's environment. Call this before the hook starts, since it writes in the scratch folder."""
    store = pnpm.store(request)
    may_write_store = f"{os.path.realpath(store)}/".startswith(prefixes(granted.write))
    return {
        **request.env,
        **tool_config.stage(request, pnpm.settings_for(store) if may_write_store else {}),
        "TMPDIR": paths.make_private(f"{request.scratch}/tmp"),
        "PNPM_HOME": pnpm.private_home(request),
        "PRE_COMMIT_HOME": f"{request.scratch}/pre-commit",  # the real one holds the code of the clone's git hooks
    }


def _with_targets(granted: Iterable[str]) -> list[str]:
    return [name for path in granted for name in dict.fromkeys([os.path.realpath(path), path])]


def files_above(request: Request) -> list[str]:
    """For runners that cannot hide a file: tools search every parent folder, and fail on what they may not read."""
    found = []
    for folder in map(str, Path(request.tree).parents):
        for name in known_paths.MANIFESTS + known_paths.FOLDER_SETTINGS:
            file = f"{folder.rstrip('/')}/{name}"
            if not os.path.isfile(file) or os.path.realpath(file) != file:
                continue
            holds_tokens = tokens.in_manifest if name in known_paths.MANIFESTS else tokens.in_settings
            if _same(file, f"{request.tree}/{name}") or not holds_tokens(file):
                found.append(file)
    return found


def _same(file: str, own_copy: str) -> bool:
    return not os.path.islink(own_copy) and tokens.read(file) == tokens.read(own_copy) != ""
