"""Building a spare: the repo's real hook, run ahead of time on a scratch checkout of the base."""

import os
import re
import tempfile
import threading
import time

from msgspec import Struct, structs

from crewd import folders, process, system, text
from crewd.config.schema import Defaults, RepoSettings
from crewd.errors import CrewdError
from crewd.git import registry, status, unregistered
from crewd.git.command import git
from crewd.model import Repo, hook_variables
from crewd.prepare import env_files, environment, relocate
from crewd.prepare.execute import Site, execute, hide_secrets
from crewd.prepare.plan import plan
from crewd.prepare.recipe import Recipe, digest_files, recipe
from crewd.prepare.relocate import Baked, Marks, Unusable
from crewd.store.hook_log import HookLog

_LOWEST_PRIORITY = 19
_OWN_VARIABLES = re.compile(r"CREWD_(PORT|BRANCH|WORKTREE_ID)")


class Spare(Struct, frozen=True):
    folder: str
    tree: str
    recipe: Recipe
    outputs: list[str]
    baked: Baked
    built_at: float


def storage(settings: RepoSettings) -> str:
    """On the filesystem where this repo's worktrees appear."""
    root = os.path.realpath(settings.roots()[-1])
    return folders.storage_for(root if os.path.isdir(root) else settings.path, "spares")


class Checkout:
    """A scratch checkout of one commit, which git does not list as a worktree."""

    def __init__(self, repo: Repo, settings: RepoSettings, defaults: Defaults, commit: str, cancel: threading.Event):
        self.folder = tempfile.mkdtemp(dir=storage(settings))
        self._marks = Marks.make(commit)
        self._defaults = defaults
        tree, admin = f"{self.folder}/{self._marks.name}", f"{self.folder}/{self._marks.token}"
        self._site = Site(repo, settings, tree, admin, HookLog(repo.path), cancel, _LOWEST_PRIORITY)

    def recipe(self) -> Recipe:
        """Check the commit out, and say what a spare built from it would fit."""
        site, marks = self._site, self._marks
        os.mkdir(site.tree)
        # A per-worktree ref: a hook that records its branch leaves the mark, and the repo gains no branch.
        ref = f"refs/worktree/{marks.branch}"
        unregistered.make_admin(site.admin, site.repo.common, ref, marks.commit, linked_by=site.repo.common)
        git(site.admin, "update-ref", ref, marks.commit)
        git(site.admin, "checkout-index", "--all", "--index", tree=site.tree)
        registry.link(site.tree, site.admin)
        self._plan = plan(site.tree, site.settings, self._defaults)
        if not self._plan.hook:
            raise Unusable("there is no hook to run")
        if used := _OWN_VARIABLES.search(self._plan.hook.command):
            raise Unusable(f"the hook uses {used[0]}", "move that part to prepare.warm_after")
        self._files = env_files.wanted(site.repo, site.settings, site.tree, site.admin)
        env_files.copy(site.repo.path, site.tree, self._files)
        self._env = environment.for_hook(site.settings)
        self._recipe = recipe(site, self._plan.hook, self._env, self._files)
        return self._recipe

    def build(self) -> Spare:
        site, marks = self._site, self._marks
        assert self._plan.hook
        hide_secrets(site, self._env, self._files)
        env = self._env | hook_variables(site.repo.path, site.tree, marks.branch, marks.id, marks.port)
        failure = execute(site, self._plan.hook, self._plan.cwd, env)
        site.log.close()
        if failure:
            raise Unusable(failure, f"see `crewctl logs {site.repo.path}`")
        changed, ignored = status.uncommitted_and_ignored(site.admin, site.tree)
        if changed or os.path.isdir(f"{site.admin}/modules"):
            raise Unusable(f"the hook changes files that git does not ignore: {text.some(changed or ['submodules'])}")
        if digest_files(site.tree, self._files) != self._recipe.copied_files:
            raise Unusable("the hook changes a copied file")
        for path in self._files:
            os.unlink(f"{site.tree}/{path}")
        outputs = [path for path in ignored if os.path.lexists(f"{site.tree}/{path}")]
        if not outputs:
            raise Unusable("the hook leaves nothing in the worktree")
        baked = relocate.scan(site.tree, outputs, marks)
        return Spare(self.folder, site.tree, self._recipe, outputs, baked, time.monotonic())


def clone(spare: Spare) -> Spare | None:
    """A copy that shares its blocks until either is written. None where the filesystem cannot do that."""
    folder = tempfile.mkdtemp(dir=os.path.dirname(spare.folder))
    try:
        with open(f"{folder}/probe", "wb") as probe:
            probe.write(b"probe")
        for source, target in (probe.name, f"{probe.name}-copy"), (spare.tree, f"{folder}/tree"):
            if process.run([*system.CLONE_TREE, source, target], timeout=600).returncode:
                raise CrewdError("no reflinks")
    except (CrewdError, OSError):
        folders.delete(folder)
        return None
    return structs.replace(spare, folder=folder, tree=f"{folder}/tree")
