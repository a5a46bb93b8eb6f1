"""What a sandboxed hook may read and write. Whatever is not granted here is out of its reach."""

import contextlib
import os
import shutil
import sys
from collections.abc import Iterable, Iterator

from msgspec import Struct

from crewd import folders, paths
from crewd.runners import places, tool_config
from crewd.runners.request import Request


class Grants(Struct, frozen=True):
    read: list[str]
    write: list[str]
    env: dict[str, str]


def at_home(path: str) -> str:
    home, mac = paths.home(), sys.platform == "darwin"
    pnpm = f"{home}/Library/pnpm" if mac else f"{paths.xdg('XDG_DATA_HOME', '.local/share')}/pnpm"
    expanded = path.format(
        cache=paths.xdg("XDG_CACHE_HOME", ".cache"),
        config=paths.xdg("XDG_CONFIG_HOME", ".config"),
        cargo=paths.xdg("CARGO_HOME", ".cargo"),
        pnpm=os.environ.get("PNPM_HOME", pnpm),
    )
    return os.path.join(home, expanded)


def secret_places() -> list[str]:
    own = [paths.config(), paths.state(), paths.runtime(), paths.claude()]
    return [os.path.realpath(path) for path in (*map(at_home, places.CREDENTIALS), *own)]


def carve(granted: Iterable[str], secrets: list[str], fenced: list[str]) -> list[str]:
    """Split grants so that none covers a secret, or the whole of a `fenced` folder such as the home directory."""
    pieces: dict[str, None] = {}
    pending, seen = list(granted), set()
    for path in pending:
        if path in seen or not os.path.exists(path):
            continue
        seen.add(path)
        real = os.path.realpath(path)
        if real in fenced or any(paths.within(real, secret) for secret in secrets):
            continue
        if not any(paths.within(barred, real) and os.path.exists(barred) for barred in secrets + fenced):
            pieces |= dict.fromkeys([real, path])
        elif os.access(real, os.R_OK):
            pending += folders.children(real)
    return [path for path in pieces if not any(path != other and paths.within(path, other) for other in pieces)]


def _installations(search_path: str) -> Iterator[str]:
    """Each folder on PATH, and the installations that its programs need."""
    for folder in dict.fromkeys(search_path.split(":")):
        if not os.path.isabs(folder) or folder in ("/usr/bin", "/usr/sbin", "/bin", "/sbin"):
            continue
        yield folder
        with contextlib.suppress(OSError):
            linked = {os.readlink(entry) for entry in folders.listing(folder).values() if entry.is_symlink()}
            homes = {os.path.dirname(os.path.join(folder, target)) for target in linked}
            for bin_folder in {os.path.realpath(path) for path in (folder, *homes)}:
                prefix, name = os.path.split(bin_folder)
                if name not in ("bin", "shims") or prefix == at_home(".local"):
                    continue
                yield bin_folder
                if os.path.isdir(f"{prefix}/lib") or os.path.isdir(f"{prefix}/libexec"):
                    yield from (f"{prefix}/{part}" for part in ("lib", "libexec", "include", "share", "pyvenv.cfg"))
                    yield from (f"{prefix}/{part}" for part in ("versions", "plugins", "version", "ssl", "conda-meta"))


def _caches(request: Request) -> list[str]:
    caches = [request.env[name] for name in places.CACHE_VARIABLES if os.path.isabs(request.env.get(name, ""))]
    for program, folders_used in places.CACHES.items():
        wanted = [at_home(folder) for folder in folders_used]
        if program == "pnpm":
            wanted[0] = tool_config.pnpm_store(wanted[0])
        # pnpm and yarn may arrive through corepack or npx.
        if shutil.which("npm" if program in ("pnpm", "yarn") else program, path=request.env.get("PATH")):
            caches += wanted
        else:
            caches += filter(os.path.isdir, wanted)
    for cache in caches:
        with contextlib.suppress(OSError):
            os.makedirs(cache, exist_ok=True)
    return caches


def grants(request: Request) -> Grants:
    """Everything but the git directories, which each runner protects in its own way."""
    settings = request.settings
    secrets = secret_places()
    fenced = [os.path.realpath(path) for path in (paths.home(), settings.path, *settings.roots(), "/tmp", "/run")]
    cargo_config = at_home("{cargo}/config.toml")
    secrets += [os.path.realpath(cargo_config)] * tool_config.holds_tokens(cargo_config)
    named = [request.env.get(name, "") for name in places.TOOLCHAIN_VARIABLES + places.CERTIFICATE_VARIABLES]
    read = [
        *places.SYSTEM,
        os.path.realpath("/etc/resolv.conf"),
        cargo_config,
        *map(at_home, places.TOOLCHAINS),
        *filter(os.path.isabs, named),
        *_installations(request.env.get("PATH", "")),
    ]
    caches = carve(_caches(request), secrets, fenced)
    store = tool_config.pnpm_store(at_home(places.CACHES["pnpm"][0]))
    env = {**request.env, **tool_config.stage(request, store if os.path.isdir(store) else None)}
    # husky's install script writes git config, which is read-only here and shared with the main checkout.
    env |= {"HUSKY": "0", "TMPDIR": paths.make_private(f"{request.scratch}/tmp")}
    return Grants(
        read=carve(read, secrets, fenced) + [settings.expand(path) for path in settings.sandbox.read],
        write=[*caches, *(settings.expand(path) for path in settings.sandbox.write), request.scratch, request.tree],
        env=env,
    )


def git_configs_with_tokens(request: Request) -> list[str]:
    """A remote's URL can carry a token."""
    granted = [request.settings.expand(path) for path in request.settings.sandbox.read]
    files = [f"{git_dir}/config" for git_dir in (request.common, *folders.submodule_repos(request.common))]
    return [file for file in files if file not in granted and tool_config.holds_tokens(file)]
