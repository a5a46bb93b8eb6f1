"""What a runner is asked to do, and what every runner offers."""

import contextlib
import os
from collections.abc import Mapping
from typing import Literal, Protocol

from msgspec import Struct

from crewd.config.schema import RepoSettings
from crewd.files import paths
from crewd.processes.process import Launch


class Request(Struct, frozen=True):
    command: str
    cwd: str
    tree: str
    admin: str
    common: str
    env: Mapping[str, str]
    settings: RepoSettings
    fenced: bool
    """Whether the command may reach only the listed hosts. Set only for a runner that can see to that."""
    private: str
    """A folder that lasts as long as the command. The command can reach only `scratch` in it."""
    afterwards: contextlib.ExitStack
    """For what a runner must close once the command has ended."""

    @property
    def scratch(self) -> str:
        return f"{self.private}/hook"

    @property
    def throwaway_home(self) -> str:
        """Where writes to the home directory end up, under a runner that can redirect them."""
        return f"{self.private}/home"

    def operator_grants(self, path: str) -> bool:
        granted = map(self.settings.expand, self.settings.sandbox.read + self.settings.sandbox.write)
        return any(paths.within(os.path.realpath(path), os.path.realpath(folder)) for folder in granted)


class Runner(Protocol):
    @property
    def FILES(self) -> Literal["grants", "own mounts", "all"]:
        """What decides which files a command can reach."""

    @property
    def LEAVES_NETWORK_OPEN(self) -> bool:
        """True for a sandbox that cannot limit a hook to the listed hosts."""

    def obstacle(self) -> str | None:
        """What this machine lacks for it, with the fix. None does not mean that it works: see `trial`."""

    def launch(self, request: Request) -> Launch: ...


def fences(runner: Runner, settings: RepoSettings) -> bool:
    return settings.sandbox.network == "registries" and runner.FILES == "grants" and not runner.LEAVES_NETWORK_OPEN
