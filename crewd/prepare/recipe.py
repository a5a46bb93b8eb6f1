"""Everything that a hook's result depends on. A spare fits a worktree only when their recipes are equal."""

import glob
import hashlib
import os
import shutil

from msgspec import Struct, structs

from crewd.files import paths
from crewd.git import status
from crewd.git.command import git
from crewd.git.status import GITLINK, Tracked
from crewd.prepare.execute import Site, runner_for
from crewd.prepare.plan import Plan
from crewd.runners import known_paths, tokens, tool_config

_ALWAYS_INPUTS = (".gitignore", ".gitattributes", ".tool-versions", "mise.toml", ".mise.toml")


class Recipe(Struct, frozen=True):
    command: str
    runner: str
    workdir: str
    environment: str
    tools: str
    copied_files: str
    inputs: str

    def differences(self, other: "Recipe") -> list[str]:
        theirs = structs.asdict(other)
        return [name.replace("_", " ") for name, value in structs.asdict(self).items() if value != theirs[name]]


def digest_files(top: str, files: list[str]) -> str:
    parts = []
    for path in files:
        parts.append(path)
        if os.path.isfile(f"{top}/{path}") and os.access(f"{top}/{path}", os.R_OK):
            with open(f"{top}/{path}", "rb", opener=lambda f, flags: os.open(f, flags | os.O_NONBLOCK)) as file:
                parts.append(hashlib.file_digest(file, "sha256").hexdigest())
    return paths.digest("\0".join(parts))


def recipe(site: Site, plan: Plan, env: dict[str, str], env_files: list[str], tracked: list[Tracked]) -> Recipe:
    assert plan.hook
    settings = site.settings
    return Recipe(
        command=plan.hook.command,
        runner=runner_for(plan.hook, settings),
        workdir=settings.workdir,
        environment=paths.digest(repr((sorted(env.items()), settings.sandbox))),
        tools=tools([name for install in plan.installs for name in install.manager.programs]),
        copied_files=digest_files(site.tree, env_files),
        inputs=version(site, inputs(site, plan, tracked), on_disk=bool(plan.installs)),
    )


def tools(programs: list[str]) -> str:
    """Changes when one of them is upgraded, a version manager switches, or the user's settings for them change."""
    found = list(filter(None, map(shutil.which, programs)))
    for folder, name in map(os.path.split, map(known_paths.at_home, known_paths.VERSION_CHOICES)):
        found += sorted(glob.glob(f"{glob.escape(folder)}/{name}"))
    stamps = [(about.st_ino, about.st_mtime_ns) for about in map(os.stat, filter(os.path.exists, found))]
    settings = [tokens.without_tokens(tokens.read(file)) for file in tool_config.of_package_managers(os.environ)]
    return paths.digest(repr((stamps, settings)))


def inputs(site: Site, plan: Plan, tracked: list[Tracked]) -> list[str]:
    """Pathspecs for the files that the hook is known to depend on. With none, that is the whole tree."""
    listed = [f":(glob){pattern}" for pattern in site.settings.prepare.warm_inputs]
    submodules = [f":(literal){file.path}" for file in tracked if file.mode == GITLINK]
    if plan.installs:
        names = {name for one in plan.installs for name in (one.manager.manifest, one.lockfile, *one.manager.inputs)}
        return [*anywhere(sorted({*names, *_ALWAYS_INPUTS})), *submodules, *listed]
    if not listed or not status.tracked(site.admin, site.tree, *listed):
        return []  # globs that match nothing would make every spare fit
    return [*listed, *submodules, *anywhere([".gitignore"])]  # what git ignores decides what a spare holds


def anywhere(names: list[str]) -> list[str]:
    return [pathspec for name in names for pathspec in (name, f"*/{name}")]


def version(site: Site, pathspecs: list[str], *, on_disk: bool) -> str:
    """From the index, which tells a sparse checkout from a full one. `on_disk` adds edits and new files."""
    options = ["--modified", "--others"] if on_disk else []
    return paths.digest(git(site.admin, "ls-files", "-zsv", *options, "--", *pathspecs, tree=site.tree))
