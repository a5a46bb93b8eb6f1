"""Building a spare: the repo's real hook, run ahead of time on a scratch checkout of the base."""

import os
import re
import tempfile
import threading
import time
from pathlib import Path

from msgspec import Struct, structs

from crewd.config import lockfiles
from crewd.config.schema import Defaults, RepoSettings
from crewd.files import dotgit, folders, paths
from crewd.git import locate, status, unregistered
from crewd.git.command import fields, git, lines
from crewd.git.status import GITLINK, SYMLINK
from crewd.messages import text
from crewd.model import Repo, hook_variables
from crewd.prepare import env_files, own_part, recipe, relocate, step, submodules
from crewd.prepare.duplicate import duplicate
from crewd.prepare.execute import Site, hide_secrets
from crewd.prepare.plan import COMMITTED_FILE, Step, plan
from crewd.prepare.recipe import Recipe
from crewd.prepare.relocate import Baked, Marks, Unusable
from crewd.runners import grants
from crewd.store.hook_log import HookLog
from crewd.system import opened

_OWN_VARIABLES = re.compile(r"CREWD_(PORT|BRANCH|WORKTREE_ID)")
_TRACED_GIT_COMMAND = re.compile(rb"trace: built-in: git (\S+)")
_READS_HISTORY = {b"describe", b"log", b"rev-list", b"show"}
_MOST_PATHSPECS = 200


class Spare(Struct, frozen=True):
    folder: str
    recipe: Recipe
    outputs: list[str]
    baked: Baked
    built_at: float
    detected: bool = False
    own_part: str = ""
    """The command that finishes a detected install in the worktree."""
    also_read: list[str] = []
    """Pathspecs for what a detected install turned out to read, beyond the recipe's inputs."""
    also_read_version: str = ""

    @property
    def tree(self) -> str:
        """Holds the outputs and nothing else."""
        return f"{self.folder}/outputs"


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
        self._scratch = f"{self.folder}/scratch"
        tree, admin = f"{self._scratch}/{relocate.DEPTH}{self._marks.name}", f"{self._scratch}/{self._marks.token}"
        self._site = Site(repo, settings, tree, admin, HookLog(repo.path), cancel, is_spare=True)
        self.watched: list[str] = []
        """Pathspecs for what a commit must touch to change the result. With none, any commit may."""

    def recipe(self) -> Recipe:
        """Check the commit out, and say what a spare built from it would fit."""
        site, marks = self._site, self._marks
        if site.settings.runner == "sdx":
            raise Unusable("the sdx runner's sandbox does not mount the place where spares are built")
        os.makedirs(site.tree)
        # A per-worktree ref: a hook that records its branch leaves the mark, and the repo gains no branch.
        ref = f"refs/worktree/{marks.branch}"
        unregistered.make_admin(site.admin, site.repo.common, ref, marks.commit, linked_by=site.repo.common)
        git(site.admin, "update-ref", ref, marks.commit)
        git(site.admin, "checkout-index", "--all", "--index", tree=site.tree)
        dotgit.write(site.tree, site.admin)
        self._tracked = status.tracked(site.admin, site.tree)
        self._plan = plan(site.tree, site.settings, self._defaults, self._tracked)
        if not self._plan.hook:
            raise Unusable("there is no hook to run")
        if used := _OWN_VARIABLES.search(self._plan.hook.command):
            raise Unusable(f"the hook uses {used[0]}", "move that part to prepare.warm_after")
        self._selection = env_files.select(site.repo, site.settings, site.tree, site.admin)
        self._copied = env_files.copy(self._selection, site.tree)[0]
        source = self._selection.source if site.settings.prepare.submodules else ""
        if source and (missing := submodules.check_out(source, site.tree, site.admin, self._tracked, online=False)):
            raise Unusable(f"a submodule is missing: {missing[0]}")
        self._env = step.variables(site, self._plan.cwd)
        self._recipe = recipe.recipe(site, self._plan, self._env, self._selection.files, self._tracked)
        self._inputs = recipe.inputs(site, self._plan, self._tracked)
        if self._inputs:
            self.watched = self._inputs + recipe.anywhere([COMMITTED_FILE, *lockfiles.NAMES])
        return self._recipe

    def build(self) -> Spare:
        site, marks = self._site, self._marks
        assert self._plan.hook
        own, also_read, reads_history = "", list[str](), False
        if self._plan.installs:
            own, also_read = self._install_dependencies()
        else:
            reads_history = self._run_written(self._plan.hook)
        outputs = self._outputs()
        for output in outputs:
            os.makedirs(os.path.dirname(f"{self.folder}/outputs/{output}"), exist_ok=True)
            os.rename(f"{site.tree}/{output}", f"{self.folder}/outputs/{output}")
        env_files.copy(self._selection, site.tree)  # the checkout is now as a new worktree will be
        also_read_version = recipe.version(site, also_read, on_disk=True) if also_read else ""
        self.watched += also_read
        folders.delete(self._scratch)
        baked = relocate.scan(f"{self.folder}/outputs", site.tree, marks)
        if reads_history:
            baked.commit = marks.commit
        detected = bool(self._plan.installs)
        now = time.time()
        return Spare(self.folder, self._recipe, outputs, baked, now, detected, own, also_read, also_read_version)

    def _install_dependencies(self) -> tuple[str, list[str]]:
        """Returns the command for the rest of the install, and pathspecs for the further files that it read."""
        site = self._site
        split = own_part.split(site.tree, self._plan, self._tracked)
        own_part.remove_scripts(site.tree, split.scripted)
        known = {file.path for file in status.tracked(site.admin, site.tree, *self._inputs)}
        others = [file.path for file in self._tracked if file.path not in known and file.mode not in (GITLINK, SYMLINK)]
        with opened.watch(site.tree, others) as also_opened:  # a dependency's script may read the project's files
            self._run(Step("detected", split.dependencies), {})
        git(site.admin, "checkout-index", "--force", "-z", "--stdin", tree=site.tree, stdin=lines(split.scripted, "\0"))
        read = sorted(also_opened) + split.local_packages
        everything = len(read) > _MOST_PATHSPECS or "." in read
        return split.own, ["."] if everything else [f":(literal){path}" for path in read]

    def _run_written(self, hook: Step) -> bool:
        """Returns whether it read the repo's history."""
        trace = Path(self._scratch, "git-trace")
        trace.touch()
        self._run(hook, {"GIT_TRACE": str(trace)})
        with trace.open("rb") as traced:
            commands = {found[1] for found in map(_TRACED_GIT_COMMAND.search, traced) if found}
        if b"branch" in commands:  # it fails on a per-worktree ref, and a hook may not notice
            raise Unusable("the hook asks git for the worktree's branch", "move that part to prepare.warm_after")
        return bool(commands & _READS_HISTORY)

    def _run(self, hook: Step, places: dict[str, str]) -> None:
        """`places` are variables that name what the hook may write outside the checkout."""
        site, marks = self._site, self._marks
        hide_secrets(site, self._env, self._copied)
        env = self._env | hook_variables(site.repo.path, site.tree, marks.branch, marks.id, marks.port)
        if "POETRY_VIRTUALENVS_IN_PROJECT" not in env:  # so that the virtualenv is not left behind
            places = places | {"POETRY_VIRTUALENVS_PATH": paths.make_private(f"{self._scratch}/virtualenvs")}
        granted = step.granting(site, write=tuple(places.values()))
        result = step.run(granted, hook, self._plan.cwd, env | places, self._selection, f"{self._scratch}/aside")
        site.log.close()
        if result.failure:
            raise Unusable(result.failure, f"see `crewctl logs {site.repo.path}`")
        if folders.children(f"{self._scratch}/virtualenvs"):
            raise Unusable("Poetry is set to keep its virtualenv outside the worktree")

    def _outputs(self) -> list[str]:
        site = self._site
        if git(site.admin, "rev-parse", "HEAD").strip() != self._marks.commit:
            raise Unusable("the hook moves HEAD")
        changed, ignored = status.uncommitted_and_ignored(site.admin, site.tree)
        if changed:
            raise Unusable(f"the hook changes files that git does not ignore: {text.some(changed)}")
        self._check_submodules(site.tree, self._tracked)
        # Through a link of the hook's making, deleting a copy could delete the original.
        linked = not all(folders.is_real(site.tree, os.path.dirname(path)) for path in self._copied)
        if linked or recipe.digest_files(site.tree, self._selection.files) != self._recipe.copied_files:
            raise Unusable("the hook changes a copied file")
        for path in self._copied:
            os.unlink(f"{site.tree}/{path}")
        # `git status` leaves out a new folder that is empty.
        untracked = git(site.admin, "ls-files", "-zo", "--directory", "--exclude-standard", tree=site.tree)
        made = grants.outermost([*ignored, *(folder.rstrip("/") for folder in fields(untracked))])
        if not (outputs := [path for path in made if os.path.lexists(f"{site.tree}/{path}")]):
            raise Unusable("the hook leaves nothing in the worktree")
        return outputs

    def _check_submodules(self, tree: str, tracked: list[status.Tracked]) -> None:
        """A spare carries nothing of them, so the hook must have left them as crewd made them."""
        for place in (f"{tree}/{file.path}" for file in tracked if file.mode == GITLINK):
            if not folders.children(place):
                continue
            module = locate.git_dir_of(place) or ""
            ours = self._site.settings.prepare.submodules and paths.within(module, self._site.admin)
            original = locate.git_dir_of(self._selection.source + place.removeprefix(self._site.tree))
            if not (ours and original) or any(status.uncommitted_and_ignored(module, place)):
                raise Unusable(f"the hook writes in the submodule {place.removeprefix(self._site.tree + '/')}")
            self._check_submodules(place, status.tracked(module, place))


def clone(spare: Spare, cancel: threading.Event) -> Spare:
    copy = structs.replace(spare, folder=tempfile.mkdtemp(dir=os.path.dirname(spare.folder)))
    try:
        duplicate(spare.tree, copy.tree, spare.baked.own_inodes, cancel)
    except BaseException:
        folders.delete(copy.folder)
        raise
    return copy
