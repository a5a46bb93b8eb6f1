"""Every setting, with its type and default. `docs/settings.md` is tested against this file."""

import os
from typing import Annotated, Literal

from msgspec import Meta, Struct

from crewd.config.runner_names import RunnerName
from crewd.fence import hosts
from crewd.tools import root

Names = tuple[str, ...]


class Duration(float):
    """Seconds, written like "30m"."""


class Hooks(Struct, frozen=True):
    prepare_worktree: str = ""


class Prepare(Struct, frozen=True):
    timeout: Duration = Duration(900)
    copy: Names = (
        *(".env", ".env.local", ".env.development", ".env.development.local", ".env.dev", ".env.dev.local"),
        *(".env.test", ".env.test.local", ".env.testing", "*/.env*", "*/*/.env*"),
    )
    env: Names = ()
    skip_branches: Names = ()
    detect: bool = False
    submodules: bool = True
    warm: bool | None = None
    """None: on for a detected install, off for a written hook."""
    warm_spares: Annotated[int, Meta(ge=1, le=16)] | None = None
    """None: one, or for a detected install a few, while they take little disk."""
    warm_inputs: Names = ()
    warm_after: str = ""
    warm_min_free_gb: Annotated[float, Meta(ge=0)] = 2


class Sandbox(Struct, frozen=True):
    read: Names = ()
    write: Names = ()
    network: bool | Literal["registries"] = "registries"
    hosts: Names = ()
    name: str = "groundcrew-claude"

    def __post_init__(self) -> None:
        for host in self.hosts:
            hosts.parse(host)


class Gc(Struct, frozen=True):
    auto: bool = True
    interval: Duration = Duration(300)
    activity_window: Duration = Duration(1800)
    fetch: bool = True
    keep_trash: Duration = Duration(30 * 86400)
    protect: Names = ()
    empty_after: Duration | None = None
    strip_after: Duration | None = None
    shelve_after: Duration | None = None

    def __post_init__(self) -> None:
        if self.interval < 0.1:
            raise ValueError('interval is too short; "1s" is the least that makes sense')


class Defaults(Struct, frozen=True, kw_only=True):
    runner: RunnerName = "auto"
    manage: Literal["roots", "agents", "all"] = "roots"
    worktree_roots: Names = ()
    workdir: str = ""
    base: str = ""
    build_secrets: Names = ("NPM_TOKEN", "BUF_TOKEN")
    pre_launch_env: Names = ()
    hooks: Hooks = Hooks()
    prepare: Prepare = Prepare()
    sandbox: Sandbox = Sandbox()
    gc: Gc = Gc()

    def __post_init__(self) -> None:
        if os.path.isabs(self.workdir) or ".." in self.workdir.split("/"):
            raise ValueError("workdir must be a relative path without '..'")


class RepoSettings(Defaults, frozen=True, kw_only=True):
    path: str
    unsandboxed_hooks: Hooks = Hooks()

    def expand(self, path: str) -> str:
        return root.expand(path, self.path)

    def roots(self) -> list[str]:
        """The managed roots as configured, links unresolved."""
        return [self.expand(root) for root in (".claude/worktrees", *self.worktree_roots)]


class HookFiles(Struct, frozen=True):
    global_file: str = ""
    project_file: str = ".crewd/conditional-hooks.json"


class Settings(Struct, frozen=True):
    version: Literal[1] = 1
    discover: bool = False
    project_dir: str = ""
    max_hooks: Annotated[int, Meta(ge=1, le=64)] = 4
    conditional_hooks: HookFiles = HookFiles()
    defaults: Defaults = Defaults()
    repos: tuple[RepoSettings, ...] = ()
