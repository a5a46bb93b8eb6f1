"""Working out a checkout's install from its lockfiles."""

import contextlib
import fnmatch
import os
import re
import shlex
import shutil
from typing import Any

from msgspec import Struct

from crewd.config.lockfiles import MANAGERS, NAMES, Manager
from crewd.files import documents, folders
from crewd.git.status import Tracked
from crewd.messages.errors import CrewdError

MOST_INSTALLS = 16
_NOT_THE_PROJECT = re.compile(
    r"(^|/)\.|(^|[/_.-])(node_modules|vendor(ed)?|third.?party|test(s|ing|data)?|fixtures?|examples?|samples?|demos?"
    r"|templates?|bench(es|marks?)?|perf|fuzz|playgrounds?)($|[/_.-])",
    re.I,
)
_BESIDE_THE_PROJECT = re.compile(r"(^|/)(docs?|documentation|website|site|e2e)($|/)", re.I)
"""These count only in a repo that has nothing else to install."""
_LISTED_IN_YAML = re.compile(r"""(?:\s-\s|[\[,])\s*["']?([^"'#\s,\]]+)""")


class Install(Struct, frozen=True):
    manager: Manager
    folder: str
    """From the top of the checkout."""
    lockfile: str
    launcher: str | None
    """What goes before the manager's name to start it. None when it is not installed."""

    def path(self, name: str) -> str:
        return os.path.join(self.folder, name)


def detect(tree: str, workdir: str, tracked: list[Tracked]) -> tuple[list[Install], list[str]]:
    """The installs for `workdir`, outermost first, and the lockfiles that get none, each with the reason."""
    found: dict[str, set[str]] = {}
    for file in tracked:
        folder, _, name = file.path.rpartition("/")
        if name in NAMES and not file.skipped and is_part_of(workdir, folder):
            found.setdefault(folder, set()).add(name)
    main = [folder for folder in found if not _BESIDE_THE_PROJECT.search(folder.removeprefix(workdir))]
    installs: list[Install] = []
    left_out = []
    for folder in sorted(main or found, key=lambda folder: (folder.count("/"), folder)):
        if len(installs) >= MOST_INSTALLS:
            left_out.append(f"the install in {folder} (only {MOST_INSTALLS} are detected; write a hook for more)")
        else:
            installs += [one for one in _in_folder(tree, folder, found[folder]) if not _is_member(tree, one, installs)]
    # With nothing else to run, the shell's "not found" fails the worktree, as it should.
    usable = [install for install in installs if install.launcher is not None] or installs
    left_out += (
        f"the install for {install.path(install.lockfile)} ({install.manager.program} is not on crewd's PATH)"
        for install in installs
        if install not in usable
    )
    return usable, left_out


def is_part_of(workdir: str, folder: str) -> bool:
    """Whether a lockfile in `folder` belongs to the project in `workdir`, rather than to a fixture or an example."""
    if folders.is_under(workdir, [folder]):
        return True
    below = folder.removeprefix(workdir).lstrip("/")
    return folders.is_under(folder, [workdir]) and not _NOT_THE_PROJECT.search(below)


def _in_folder(tree: str, folder: str, names: set[str]) -> list[Install]:
    place = os.path.join(tree, folder)
    declared = str(package_json(f"{place}/package.json").get("packageManager", "")).partition("@")[0]
    chosen: dict[str, Install] = {}
    for manager in sorted(MANAGERS, key=lambda manager: manager.program != declared):
        lockfile = next((name for name in manager.lockfiles if name in names), None)
        if lockfile is None or manager.manifest in chosen or not os.path.isfile(f"{place}/{manager.manifest}"):
            continue
        if not manager.signature or manager.signature in _start_of(f"{place}/{lockfile}"):
            chosen[manager.manifest] = Install(manager, folder, lockfile, _launcher(manager, declared, place))
    return list(chosen.values())


def _launcher(manager: Manager, declared: str, place: str) -> str | None:
    program = shutil.which(manager.program)
    # Yarn 1 refuses a project that asks for a later Yarn, unless the project carries that Yarn itself.
    too_old = bool(manager.signature) and b"yarnPath" not in _start_of(f"{place}/.yarnrc.yml", 100_000)
    corepack_has_it = declared == manager.program and declared in ("pnpm", "yarn")
    if corepack_has_it and (not program or too_old) and shutil.which("corepack"):
        return "corepack "
    return "" if program else None


def _is_member(tree: str, install: Install, outer: list[Install]) -> bool:
    """Whether an outer workspace installs this folder, which makes its own lockfile a stray."""
    return install.manager.manifest == "package.json" and any(
        is_in_workspace(tree, other, install.folder) for other in outer if other.manager.manifest == "package.json"
    )


def is_in_workspace(tree: str, install: Install, folder: str) -> bool:
    if not folders.is_under(folder, [install.folder]):
        return False
    place = os.path.join(tree, install.folder)
    listed = package_json(f"{place}/package.json").get("workspaces")
    if isinstance(listed, dict):
        listed = listed.get("packages")
    globs = [str(glob) for glob in listed] if isinstance(listed, list) else []
    globs += _LISTED_IN_YAML.findall(os.fsdecode(_start_of(f"{place}/pnpm-workspace.yaml", 100_000)))
    relative = os.path.relpath(folder, install.folder or ".")

    def matches(glob: str) -> bool:
        glob = os.path.normpath(glob)
        return fnmatch.fnmatchcase(relative, glob) and ("**" in glob or glob.count("/") == relative.count("/"))

    return any(map(matches, globs)) and not any(matches(glob[1:]) for glob in globs if glob.startswith("!"))


def _start_of(file: str, size: int = 1000) -> bytes:
    with contextlib.suppress(OSError):
        if os.path.isfile(file):
            with open(file, "rb") as opened:
                return opened.read(size)
    return b""


def package_json(file: str) -> dict[str, Any]:
    """Empty for one that cannot be read: the package manager says best what is wrong with it."""
    with contextlib.suppress(CrewdError):
        if (content := documents.read_bytes(file)) and isinstance(found := documents.parse_json(content, file), dict):
            return found
    return {}


def shell_line(workdir: str, commands: list[tuple[Install, str]]) -> str:
    """One command for `workdir` that runs each in its install's folder. One that fails does not stop the others."""
    parts = []
    for install, command in commands:
        part = f"{install.launcher or ''}{command}"
        if install.folder != workdir:
            part = f"(cd {shlex.quote('./' + os.path.relpath(install.folder or '.', workdir or '.'))} && {part})"
        parts.append(part)
    if len(parts) < 2:
        return "".join(parts)
    return "".join(f"{part} || failed=1; " for part in parts) + 'test -z "$failed"'
