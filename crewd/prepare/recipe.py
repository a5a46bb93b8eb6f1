"""Everything that a hook's result depends on. A spare fits a worktree only when their recipes are equal."""

import hashlib
import os

from msgspec import Struct, structs

from crewd.files import paths
from crewd.git import status
from crewd.git.command import git
from crewd.prepare.execute import Site, runner_for
from crewd.prepare.plan import Step


class Recipe(Struct, frozen=True):
    command: str
    runner: str
    workdir: str
    environment: str
    copied_files: str
    inputs: str

    def differences(self, other: "Recipe") -> list[str]:
        theirs = structs.asdict(other)
        return [name.replace("_", " ") for name, value in structs.asdict(self).items() if value != theirs[name]]


def digest_files(top: str, files: list[str]) -> str:
    parts = []
    for path in files:
        try:
            with open(f"{top}/{path}", "rb", opener=lambda f, flags: os.open(f, flags | os.O_NONBLOCK)) as file:
                parts.append(f"{path}\0{hashlib.file_digest(file, 'sha256').hexdigest()}")
        except OSError:
            parts.append(path)
    return paths.digest("\0".join(parts))


def recipe(site: Site, hook: Step, env: dict[str, str], env_files: list[str]) -> Recipe:
    settings = site.settings
    return Recipe(
        command=hook.command,
        runner=runner_for(hook, settings),
        workdir=settings.workdir,
        environment=paths.digest(repr((sorted(env.items()), settings.sandbox))),
        copied_files=digest_files(site.tree, env_files),
        inputs=paths.digest(_inputs(site)),
    )


def _inputs(site: Site) -> str:
    if globs := site.settings.prepare.warm_inputs:
        files = status.tracked(site.admin, site.tree, *(f":(glob){glob}" for glob in globs))
        if files:  # globs that match nothing would make every spare fit
            # What git ignores decides what a spare holds.
            return repr([files, status.tracked(site.admin, site.tree, ":(glob)**/.gitignore")])
    # The index, not HEAD's tree: it also tells a sparse checkout from a full one.
    return git(site.admin, "ls-files", "-zsv", tree=site.tree)
