"""Building a spare: the repo's real hook, run ahead of time on a scratch checkout of the base."""

import os
import re
import tempfile
import threading
import time
from pathlib import Path

from msgspec import Struct, structs

from crewd import system
from crewd.config.schema import Defaults, RepoSettings
from crewd.files import dotgit, folders, paths
from crewd.git import status, unregistered
from crewd.git.command import fields, git
from crewd.messages import text
from crewd.messages.errors import CrewdError
from crewd.model import Repo, hook_variables
from crewd.prepare import env_files, relocate, step
from crewd.prepare.execute import Site, hide_secrets
from crewd.prepare.plan import plan
from crewd.prepare.recipe import Recipe, digest_files, recipe
from crewd.prepare.relocate import Baked, Marks, Unusable
from crewd.processes import process
from crewd.runners import grants
from crewd.store.hook_log import HookLog

_OWN_VARIABLES = re.compile(r"CREWD_(PORT|BRANCH|WORKTREE_ID)")
_TRACED_GIT_COMMAND = re.compile(rb"trace: built-in: git (\S+)")
_READS_HISTORY = {b"describe", b"log", b"rev-list", b"show"}


class Spare(Struct, frozen=True):
    folder: str
    tree: str
    recipe: Recipe
    outputs: list[str]
    baked: Baked
    built_at: float


def storage(settings: RepoSettings, root: str) -> str:
    """A place from which a spare can be renamed into a worktree under `root`."""
    return os.path.realpath(folders.storage_for(root if os.path.isdir(root) else settings.path, "spares"))


class Checkout:
    """A scratch checkout of one commit, which git does not list as a worktree."""

    def __init__(
        self, repo: Repo, settings: RepoSettings, defaults: Defaults, commit: str, place: str, cancel: threading.Event
    ) -> None:
        self._marks = Marks.make(commit)
        self._defaults = defaults
        self.folder = paths.make_private(f"{place}/{self._marks.folder}")
        tree, admin = f"{self.folder}/{self._marks.name}", f"{self.folder}/{self._marks.token}"
        self._site = Site(repo, settings, tree, admin, HookLog(repo.path), cancel, is_spare=True)

    def recipe(self) -> Recipe:
        """Check the commit out, and say what a spare built from it would fit."""
        site, marks = self._site, self._marks
        if site.settings.runner == "sdx":
            raise Unusable("the sdx runner's sandbox does not mount the place where spares are built")
        os.mkdir(site.tree)
        # A per-worktree ref: a hook that records its branch leaves the mark, and the repo gains no branch.
        ref = f"refs/worktree/{marks.branch}"
        unregistered.make_admin(site.admin, site.repo.common, ref, marks.commit, linked_by=site.repo.common)
        git(site.admin, "update-ref", ref, marks.commit)
        git(site.admin, "checkout-index", "--all", "--index", tree=site.tree)
        dotgit.write(site.tree, site.admin)
        self._plan = plan(site.tree, site.settings, self._defaults)
        if not self._plan.hook:
            raise Unusable("there is no hook to run")
        if used := _OWN_VARIABLES.search(self._plan.hook.command):
            raise Unusable(f"the hook uses {used[0]}", "move that part to prepare.warm_after")
        self._selection = env_files.select(site.repo, site.settings, site.tree, site.admin)
        self._files = env_files.copy(self._selection, site.tree)[0]
        self._env = step.variables(site, self._plan.cwd)
        self._recipe = recipe(site, self._plan.hook, self._env, self._files)
        return self._recipe

    def build(self) -> Spare:
        site, marks = self._site, self._marks
        git_commands = self._run_hook()
        if b"branch" in git_commands:  # it fails on a per-worktree ref, and a hook may not notice
            raise Unusable("the hook asks git for the worktree's branch", "move that part to prepare.warm_after")
        outputs = self._outputs()
        baked = relocate.scan(site.tree, outputs, marks)
        if git_commands & _READS_HISTORY:
            baked.commit = marks.commit
        return Spare(self.folder, site.tree, self._recipe, outputs, baked, time.monotonic())

    def _run_hook(self) -> set[bytes]:
        """Returns the git commands that it ran."""
        site, marks = self._site, self._marks
        assert self._plan.hook
        hide_secrets(site, self._env, self._files)
        trace = Path(self.folder, "git-trace")
        trace.touch()
        traced = step.granting(site, write=(str(trace),))
        env = self._env | hook_variables(site.repo.path, site.tree, marks.branch, marks.id, marks.port)
        env["GIT_TRACE"] = str(trace)
        failure = step.run(
            traced, self._plan.hook, self._plan.cwd, env, self._selection, f"{self.folder}/aside"
        ).failure
        site.log.close()
        if failure:
            raise Unusable(failure, f"see `crewctl logs {site.repo.path}`")
        with trace.open("rb") as lines:
            return {found[1] for found in map(_TRACED_GIT_COMMAND.search, lines) if found}

    def _outputs(self) -> list[str]:
        site = self._site
        if git(site.admin, "rev-parse", "HEAD").strip() != self._marks.commit:
            raise Unusable("the hook moves HEAD")
        changed, ignored = status.uncommitted_and_ignored(site.admin, site.tree)
        if changed or os.path.isdir(f"{site.admin}/modules"):
            raise Unusable(f"the hook changes files that git does not ignore: {text.some(changed or ['submodules'])}")
        # Through a link of the hook's making, deleting a copy could delete the original.
        copies = [f"{site.tree}/{path}" for path in self._files]
        linked = any(os.path.realpath(copy) != copy for copy in copies)
        if linked or digest_files(site.tree, self._files) != self._recipe.copied_files:
            raise Unusable("the hook changes a copied file")
        for copy in copies:
            os.unlink(copy)
        # `git status` leaves out a new folder that is empty.
        untracked = git(site.admin, "ls-files", "-zo", "--directory", "--exclude-standard", tree=site.tree)
        made = grants.outermost([*ignored, *(folder.rstrip("/") for folder in fields(untracked))])
        if not (outputs := [path for path in made if os.path.lexists(f"{site.tree}/{path}")]):
            raise Unusable("the hook leaves nothing in the worktree")
        return outputs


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
