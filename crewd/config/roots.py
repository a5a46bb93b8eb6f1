"""Which of a repo's worktrees crewd manages."""

import os

from crewd.config.schema import RepoSettings
from crewd.files import paths


class Roots:
    """A repo's roots as they are on the disk now. Make a new one for each pass, since links can change."""

    def __init__(self, settings: RepoSettings) -> None:
        self.folders = [os.path.realpath(root) for root in settings.roots()]

    def manages(self, path: str) -> bool:
        return any(path != folder and paths.within(path, folder) for folder in self.folders)
