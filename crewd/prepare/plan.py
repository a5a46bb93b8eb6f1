"""Which commands prepare a worktree, and where each comes from."""

import fnmatch
import os
from collections.abc import Mapping
from typing import Literal

from msgspec import Struct, structs

from crewd.config.schema import Defaults, RepoSettings
from crewd.files import documents, paths
from crewd.git import locate, status
from crewd.git.command import git
from crewd.git.status import Tracked
from crewd.messages import text
from crewd.messages.errors import CrewdError
from crewd.model import Repo
from crewd.prepare import detect, source
from crewd.prepare.detect import Install

COMMITTED_FILE = ".groundcrew/config.json"
Layer = Literal["host", "committed", "repo", "defaults", "detected", "warm_after"]


class Step(Struct, frozen=True):
    layer: Layer
    command: str


class Plan(Struct, frozen=True):
    cwd: str
    host: Step | None
    hook: Step | None
    after: Step | None
    workdir: str = ""
    """`cwd`, from the top of the checkout."""
    installs: list[Install] = []
    """What a detected hook is made of."""
    left_out: list[str] = []

    @property
    def steps(self) -> list[Step]:
        return [step for step in (self.host, self.hook, self.after) if step]


def reason_to_skip(settings: RepoSettings, branch: str | None, opted_out: Mapping[str, bool]) -> str:
    if opted_out.get(branch or ""):
        return "its task opted out"
    globs = (glob for glob in settings.prepare.skip_branches if branch and fnmatch.fnmatchcase(branch, glob))
    return next((f"its branch matches {glob} in prepare.skip_branches" for glob in globs), "")


def plan(tree: str, settings: RepoSettings, defaults: Defaults, tracked: list[Tracked] | None = None) -> Plan:
    """`tracked` saves reading the index again."""
    cwd = os.path.realpath(os.path.join(tree, settings.workdir))
    if not os.path.isdir(cwd) or not paths.within(cwd, tree):
        raise CrewdError(f"workdir {settings.workdir} is not a folder in {tree}", "correct workdir in the settings")
    workdir = cwd.removeprefix(tree).lstrip("/")
    if tracked is None:
        git_dir = locate.git_dir_of(tree)
        tracked = status.tracked(git_dir, tree) if git_dir and git_dir != tree else []

    def step(layer: Layer, command: str) -> Step | None:
        return Step(layer, command) if command.strip() else None

    configured = step("defaults" if settings.hooks == defaults.hooks else "repo", settings.hooks.prepare_worktree)
    hook = step("committed", _committed(tree, os.path.join(workdir, COMMITTED_FILE), tracked)) or configured
    installs: list[Install] = []
    left_out: list[str] = []
    if not hook and settings.prepare.detect:
        installs, left_out = detect.detect(tree, workdir, tracked)
        hook = step("detected", detect.shell_line(workdir, [(one, one.manager.install) for one in installs]))
    host = step("host", settings.unsandboxed_hooks.prepare_worktree)
    if host and settings.runner == "sdx":
        raise CrewdError("the sdx runner rejects unsandboxed_hooks", "remove the host hook, or choose another runner")
    found = Plan(cwd, host, hook, None, workdir, installs, left_out)
    after = step("warm_after", settings.prepare.warm_after if is_warm(settings, found) else "")
    return structs.replace(found, after=after)


def is_warm(settings: RepoSettings, plan: Plan) -> bool:
    if settings.prepare.warm is None:
        # Go and Cargo keep their downloads outside the checkout, which leaves a spare nothing to hold.
        return any(install.manager.folder for install in plan.installs)
    return settings.prepare.warm


def for_repo(repo: Repo, settings: RepoSettings, defaults: Defaults) -> Plan:
    """What a worktree like the main checkout would get."""
    origin = source.find(repo, settings)
    return plan(origin.tree if origin else repo.common, settings, defaults)


def hook_of(repo: Repo, settings: RepoSettings, defaults: Defaults) -> Step | None:
    return for_repo(repo, settings, defaults).hook


def _committed(tree: str, path: str, tracked: list[Tracked]) -> str:
    file = f"{tree}/{path}"
    sparse = next((entry for entry in tracked if entry.path == path and entry.skipped), None)
    if sparse and not os.path.lexists(file) and (git_dir := locate.git_dir_of(tree)):
        return _hook_in(os.fsencode(git(git_dir, "cat-file", "blob", sparse.oid)), file)
    return committed_hook(file)


def committed_hook(file: str) -> str:
    content = documents.read_bytes(file)
    return "" if content is None else _hook_in(content, file)


def _hook_in(content: bytes, file: str) -> str:
    config = documents.parse_json(content, file)
    if not isinstance(config, dict):
        raise CrewdError(f"{file} must hold a JSON object")
    hooks = config.get("hooks", {})
    if "unsandboxedHooks" in config or (isinstance(hooks, dict) and "unsandboxedHooks" in hooks):
        hint = "only the operator can grant that, with unsandboxed_hooks in the repo's settings entry"
        raise CrewdError(f"{file}: unsandboxedHooks is not allowed in a committed file", hint)
    if isinstance(config.get("version"), bool) or config.get("version") != 1:
        raise CrewdError(f"{file}: version must be the number 1")
    if not isinstance(hooks, dict):
        raise CrewdError(f"{file}: hooks must be an object")
    command = hooks.get("prepareWorktree", "")
    if "prepareWorktree" in hooks and not (isinstance(command, str) and command.strip() and "\0" not in command):
        raise CrewdError(f"{file}: hooks.prepareWorktree must be a command that is not blank")
    if fault := text.command_fault(command):
        raise CrewdError(f"{file}: hooks.prepareWorktree {fault}")
    return str(command)
