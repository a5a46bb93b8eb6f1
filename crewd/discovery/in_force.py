"""The settings in force: the last good ones, with the repos that have been discovered. One thread uses this."""

from collections.abc import Callable

from crewd.config import load
from crewd.config.load import Config
from crewd.discovery.finder import Discovered, Finder
from crewd.messages.errors import CrewdError
from crewd.store import log

_NOTHING = Discovered({}, [], None)


class InForce:
    def __init__(self, read_config: Callable[..., Config]) -> None:
        self._read_config, self._finder = read_config, Finder()
        self.trouble = ""
        self.discovered = self._finder.look() if read_config().settings.discover else _NOTHING
        self.config = read_config(discovered=self.discovered.repos)

    def discover(self, *hints: str) -> bool:
        """Whether a repo has come or gone. `hints` are folders where an agent is known to be working."""
        before = self.discovered
        self.discovered = self._finder.look(*hints) if self.config.settings.discover else _NOTHING
        one_has_gone = not all(map(load.still_exists, self.config.discovered))
        return one_has_gone or self.discovered.repos.keys() != before.repos.keys()

    def reload(self) -> bool:
        """Whether anything has changed. A broken edit raises, and leaves its `trouble`."""
        before = self.config
        try:
            self.config = self._read_config(discovered=self.discovered.repos)
        except CrewdError as error:
            if str(error) not in self.trouble:
                log.warning("settings not reloaded", error=str(error))
            self.trouble = f"the last good settings stay in force: {error}"
            raise
        self.trouble = ""
        return self.config != before

    def in_use_since(self, repo_path: str) -> float | None:
        """For a repo that was only discovered: the time from which its worktrees count as new."""
        return self.discovered.repos.get(repo_path) if repo_path in self.config.discovered else None
