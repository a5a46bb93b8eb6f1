"""Which commands prepare a worktree, and where each comes from."""

import fnmatch
import os
from typing import Literal

from msgspec import Struct

from crewd.config.schema import Defaults, RepoSettings
from crewd.files import documents, paths
from crewd.messages import text
from crewd.messages.errors import CrewdError

COMMITTED_FILE = ".groundcrew/config.json"
Layer = Literal["host", "committed", "repo", "defaults", "warm_after"]


class Step(Struct, frozen=True):
    layer: Layer
    command: str


class Plan(Struct, frozen=True):
    cwd: str
    host: Step | None
    hook: Step | None
    after: Step | None

    @property
    def steps(self) -> list[Step]:
        return [step for step in (self.host, self.hook, self.after) if step]


def reason_to_skip(settings: RepoSettings, branch: str | None, task_opted_out: bool) -> str:
    if task_opted_out:
        return "its task opted out"
    globs = (glob for glob in settings.prepare.skip_branches if branch and fnmatch.fnmatchcase(branch, glob))
    return next((f"its branch matches {glob} in prepare.skip_branches" for glob in globs), "")


def plan(tree: str, settings: RepoSettings, defaults: Defaults) -> Plan:
    cwd = os.path.realpath(os.path.join(tree, settings.workdir))
    if not os.path.isdir(cwd) or not paths.within(cwd, tree):
        raise CrewdError(f"workdir {settings.workdir} is not a folder in {tree}", "correct workdir in the settings")

    def step(layer: Layer, command: str) -> Step | None:
        return Step(layer, command) if command.strip() else None

    configured = step("defaults" if settings.hooks == defaults.hooks else "repo", settings.hooks.prepare_worktree)
    hook = step("committed", committed_hook(os.path.join(cwd, COMMITTED_FILE))) or configured
    host = step("host", settings.unsandboxed_hooks.prepare_worktree)
    if host and settings.runner == "sdx":
        raise CrewdError("the sdx runner rejects unsandboxed_hooks", "remove the host hook, or choose another runner")
    return Plan(cwd, host, hook, step("warm_after", settings.prepare.warm_after if settings.prepare.warm else ""))


def committed_hook(file: str) -> str:
    content = documents.read_bytes(file)
    if content is None:
        return ""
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
