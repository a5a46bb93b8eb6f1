"""Which of a repo's worktrees crewd manages."""

import os
from collections.abc import Iterable

from crewd.config.schema import RepoSettings
from crewd.files import paths
from crewd.messages.errors import UsageError
from crewd.tools import claude, table
from crewd.tools.root import Root


class Roots:
    """A repo's roots as they are on the disk now. Make a new one for each pass, since links can change."""

    def __init__(self, settings: RepoSettings) -> None:
        self._everything = settings.manage == "all"
        written = [claude.TOOL.repo_root, *settings.worktree_roots]
        self._roots = [Root(root, settings.path) for root in written]
        self.own_folders = [
            root.folder
            for root, text in zip(self._roots, written, strict=True)
            if not root.is_glob and ("{repo}" in text or paths.within(settings.expand(text), settings.path))
        ]
        """The roots in the settings that no other repo can share."""
        if settings.manage != "roots":
            self._roots += [table.root_of(tool, settings.path) for tool in table.TOOLS]

    @property
    def folders(self) -> list[str]:
        """Every root that is a folder rather than a glob. It may not exist."""
        return list(dict.fromkeys(root.folder for root in self._roots if not root.is_glob))

    def present(self) -> list[str]:
        """Those of `folders` that exist."""
        plain = (root for root in self._roots if not root.is_glob)
        return list(dict.fromkeys(root.folder for root in plain if os.path.isdir(root.unresolved)))

    def manages(self, path: str) -> bool:
        """`path` is a linked worktree's, with the links in its parents resolved."""
        return self._everything or any(root.holds(path) for root in self._roots)

    def is_a_worktrees_place(self, path: str) -> bool:
        """Whether `path` is where a worktree would be, and is not some folder of a main checkout."""
        if os.path.lexists(path):
            return not os.path.isdir(f"{path}/.git") and os.path.dirname(path) in self.folders
        return self.manages(path)

    def to_watch(self, worktrees: Iterable[str]) -> list[str]:
        """Where to notice a worktree's folder being deleted or moved. New worktrees show in git's registry."""
        parents = {os.path.dirname(path) for path in worktrees}
        return [folder for folder in self.own_folders if folder in parents]


def refuse_home(written: str, repo: str) -> None:
    """A root that takes in the whole home directory is far more often a slip than a wish."""
    root, home = Root(written, repo), paths.real(paths.home())
    if root.holds(home) or all(root.holds(f"{home}/{name}") for name in ("a", "z")):
        hint = "name the folder that holds the worktrees, or use `--manage all`"
        raise UsageError(f"the root {written} takes in the whole home directory", hint)
