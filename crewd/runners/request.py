"""What a runner is asked to do, and what every runner offers."""

import os
from collections.abc import Mapping
from typing import Protocol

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
    scratch: str
    """An empty private folder that lasts as long as the command."""

    def operator_grants(self, path: str) -> bool:
        granted = map(self.settings.expand, self.settings.sandbox.read + self.settings.sandbox.write)
        return any(paths.within(os.path.realpath(path), os.path.realpath(folder)) for folder in granted)


class Runner(Protocol):
    LEAVES_NETWORK_OPEN: bool
    """True for a sandbox that cannot limit a hook to the listed hosts."""

    def obstacle(self) -> str | None:
        """Why it cannot run here, with the fix; None when it can."""

    def launch(self, request: Request) -> Launch: ...
