"""Splitting a detected install in two: the dependencies, which a spare holds, and the project's own part.

The project's install scripts and its own package depend on all of its source, so they wait for the real worktree.
"""

import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from msgspec import Struct

from crewd.git.status import Tracked
from crewd.prepare import detect
from crewd.prepare.detect import Install
from crewd.prepare.plan import Plan

_INSTALL_SCRIPTS = {"preinstall", "install", "postinstall", "prepublish", "preprepare", "prepare", "postprepare"}
_INSTALL_SCRIPTS |= {"dependencies", "pnpm:devPreinstall"}
_DEPENDENCY_LISTS = ("dependencies", "devDependencies", "optionalDependencies", "resolutions", "overrides")


class Split(Struct, frozen=True):
    dependencies: str
    own: str
    """Empty when the project has no part of its own."""
    scripted: list[str]
    """The manifests that have install scripts."""
    local_packages: list[str]
    """Files and folders of the project that are installed as dependencies."""


def split(tree: str, plan: Plan, tracked: list[Tracked]) -> Split:
    dependencies, own, scripted, local_packages = [], [], [], []
    for install in plan.installs:
        manager = install.manager
        manifests = {path: detect.package_json(f"{tree}/{path}") for path in _package_files(tree, install, tracked)}
        local = [found for path, manifest in manifests.items() for found in _local_packages(path, manifest)]
        with_scripts = [
            path for path, manifest in manifests.items() if _INSTALL_SCRIPTS & _table(manifest, "scripts").keys()
        ]
        if not manager.repeats_members_scripts:
            # Its second run would skip them, so they run in the spare, which then depends on all that they can see.
            members = [path for path in with_scripts if path != install.path("package.json")]
            local += [install.folder or "."] if members else []
            with_scripts = [path for path in with_scripts if path not in members]
        if manager.folder:
            dependencies.append((install, manager.dependencies_only or manager.install))
        if with_scripts or local or _lockfile_shows_own_part(tree, install):
            own.append((install, manager.again or manager.install))
        scripted += with_scripts
        local_packages += local
    return Split(
        detect.shell_line(plan.workdir, dependencies), detect.shell_line(plan.workdir, own), scripted, local_packages
    )


def _lockfile_shows_own_part(tree: str, install: Install) -> bool:
    pattern = install.manager.own_part
    return pattern is not None and bool(re.search(pattern, Path(tree, install.path(install.lockfile)).read_bytes()))


def _package_files(tree: str, install: Install, tracked: list[Tracked]) -> Iterator[str]:
    for file in tracked if install.manager.manifest == "package.json" else ():
        folder, name = os.path.split(file.path)
        if name == "package.json" and (folder == install.folder or detect.is_in_workspace(tree, install, folder)):
            yield file.path


def _table(manifest: dict[str, Any], key: str) -> dict[str, Any]:
    found = manifest.get(key)
    return found if isinstance(found, dict) else {}


def _local_packages(path: str, manifest: dict[str, Any]) -> Iterator[str]:
    for key in _DEPENDENCY_LISTS:
        for version in map(str, _table(manifest, key).values()):
            if version.startswith(("file:", "./", "../")):
                package = os.path.normpath(os.path.join(os.path.dirname(path), version.removeprefix("file:")))
                if not package.startswith(("/", "..")):
                    yield package


def remove_scripts(tree: str, manifests: list[str]) -> None:
    """Only for a scratch checkout. No Node package manager can skip a project's scripts and run its dependencies'."""
    for path in manifests:
        file = Path(tree, path)
        manifest = detect.package_json(str(file))
        manifest["scripts"] = {name: line for name, line in manifest["scripts"].items() if name not in _INSTALL_SCRIPTS}
        file.unlink()  # it may be a link
        # Laid out as Yarn does it, since an immutable install refuses to reformat a manifest.
        file.write_text(json.dumps(manifest, indent=2) + "\n")
