"""Keeping pnpm on the store that it uses outside the sandbox.

Left to itself, pnpm finds that it cannot hard-link and quietly makes a store inside the worktree. A later `pnpm add`
then refuses to run.
"""

import contextlib
import glob
import json
import os
import re
import stat
from pathlib import Path

from crewd.files import paths
from crewd.runners import known_paths, tokens
from crewd.runners.request import Request

_SETTINGS = ("pnpm/rc", "pnpm/config.yaml")
_STORE = re.compile(r"""^(?:store-dir\s*=|storeDir:)\s*["']?([^"'\r\n]+)""", re.M)


def _configured() -> dict[str, str]:
    """The store that each settings file names."""
    files = {".npmrc": known_paths.at_home(".npmrc")} | {name: known_paths.settings_file(name) for name in _SETTINGS}
    found = {name: _STORE.search(tokens.read(file)) for name, file in files.items()}
    return {name: os.path.expanduser(match[1].strip()) for name, match in found.items() if match}


def store(request: Request) -> str:
    if configured := _configured():
        return next(iter(configured.values()))
    device = os.stat(request.tree).st_dev
    in_use = any(os.path.exists(f"{folder}/pnpm-lock.yaml") for folder in (request.cwd, request.tree))
    if in_use and device != os.stat(paths.home()).st_dev:
        # pnpm wants its store on the project's filesystem, in the highest folder that it can write.
        for folder in reversed(Path(request.tree).parents):
            if folder.stat().st_dev == device and os.access(folder, os.W_OK):
                return str(folder / ".pnpm-store")
    return known_paths.at_home("{pnpm}/store")


def private_home(request: Request) -> str:
    """Where pnpm puts the version of itself that a project asks for. It starts with links to the user's own."""
    home, real = f"{request.scratch}/pnpm", known_paths.at_home("{pnpm}")
    for name in glob.glob(".tools/*/*", root_dir=real):
        paths.make_private(os.path.dirname(f"{home}/{name}"))
        os.symlink(f"{real}/{name}", f"{home}/{name}")
    return home


def locks() -> list[str]:
    """Where pnpm 12 locks its stores, whatever TMPDIR says. Nothing, if someone else has taken the name."""
    folder = f"/tmp/pnpm-store-operation-locks-{os.getuid()}"
    with contextlib.suppress(OSError):
        os.makedirs(folder, 0o700, exist_ok=True)
        status = os.lstat(folder)
        if stat.S_ISDIR(status.st_mode) and status.st_uid == os.getuid():
            return [folder]
    return []


def settings_for(store: str) -> dict[str, str]:
    """A line for each settings file that lacks one. pnpm 11 changed the file and its format."""
    lines = {"pnpm/rc": f"store-dir={store}\n", "pnpm/config.yaml": f"storeDir: {json.dumps(store)}\n"}
    configured = _configured()
    return {name: line for name, line in lines.items() if name not in configured}
