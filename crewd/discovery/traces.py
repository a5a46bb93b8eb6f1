"""The places where tools leave the paths of checkouts, each read again only when it has changed."""

import contextlib
import os
import time
from collections.abc import Callable, Iterable

from crewd.files import folders, paths
from crewd.git import locate
from crewd.messages.errors import CrewdError
from crewd.tools.table import TOOLS
from crewd.tools.tool import Projects

_DEEPEST = 4
"""Under a central folder: a project's folder, then a branch name with up to two slashes."""
_FOLDER_SETTLES, _FILE_SETTLES = 10, 0.1
"""A tool fills a folder some time after making it, and no event reports that. A file is written at once."""
_CHEAP, _REST_FACTOR = 0.02, 200
"""Claude Code keeps rewriting its list, which can be megabytes, so a costly read is followed by a rest."""

_Reader = Callable[[str], tuple[Iterable[str], list[str]]]
"""From a place to the paths that it names, and the folders below it whose change could add to them."""


class Trace:
    def __init__(self, place: str, read: _Reader) -> None:
        self.place = place
        self._read = read
        self._stamps: dict[str, float | None] = {}
        self._rests_until = 0.0
        self.again_in: float | None = 0
        """While it may still be being written: how soon to read it again."""

    def read_if_changed(self) -> list[str]:
        if self.again_in is None and all(_stamp(path) == stamp for path, stamp in self._stamps.items()):
            return []
        if (rest := self._rests_until - time.monotonic()) > 0:
            self.again_in = rest
            return []
        began, spent = time.time(), time.thread_time()
        try:
            named, below = self._read(self.place)
            named = [path for path in named if os.path.isabs(path) and "\0" not in path]
        except OSError:
            named, below = [], []
        self._stamps = {path: _stamp(path) for path in (self.place, *below)}
        if (cost := time.thread_time() - spent) > _CHEAP:
            self._rests_until = time.monotonic() + cost * _REST_FACTOR
        age = min((abs(began - stamp) for stamp in self._stamps.values() if stamp), default=_FOLDER_SETTLES)
        settles = _FOLDER_SETTLES if os.path.isdir(self.place) else _FILE_SETTLES
        self.again_in = max(0.02, age / 2) if age < settles else None
        return named


def _stamp(path: str) -> float | None:
    try:
        return os.stat(path).st_ctime
    except OSError:
        return None


def all_traces() -> list[Trace]:
    """Central folders come first, since a worktree says more about when a repo came into use than a list does."""
    central = [Trace(tool.central_folder(), _central_folder) for tool in TOOLS if tool.central_folder]
    return central + [_project_list(tool.projects) for tool in TOOLS if tool.projects]


def _project_list(projects: Projects) -> Trace:
    return Trace(projects.place(), lambda place: (projects.read(place), []))


def _central_folder(top: str) -> tuple[list[str], list[str]]:
    return checkouts_under(top, _DEEPEST)


def checkouts_under(top: str, depth: int) -> tuple[list[str], list[str]]:
    """The checkouts and bare repos at most `depth` folders down, and the other folders passed on the way."""
    checkouts, passed = [], []
    pending = [(top, depth)]
    for folder, levels in pending:
        # A home directory that is a repo of dotfiles still has projects in it.
        if os.path.lexists(f"{folder}/.git") and not _holds_home(folder):
            checkouts.append(folder)
            continue
        try:
            names = folders.listing(folder)
        except OSError:
            continue
        if ".git" not in names and folders.is_repo(names):
            checkouts.append(folder)
            continue
        passed.append(folder)
        if levels:
            pending += [(entry.path, levels - 1) for entry in names.values() if _may_hold_projects(entry)]
    return checkouts, passed


def _may_hold_projects(entry: os.DirEntry[str]) -> bool:
    hidden = entry.name.startswith(".") or entry.name in ("node_modules", "Library")
    return not hidden and entry.is_dir(follow_symlinks=False)


def _holds_home(folder: str) -> bool:
    return paths.within(paths.real(paths.home()), os.path.realpath(folder))


def repo_of(path: str) -> str | None:
    """The repo that `path` is in, if it is one for crewd to take on unasked."""
    with contextlib.suppress(CrewdError, OSError, UnicodeError):
        repo = locate.repo_around(path)
        repo.path.encode()  # TOML cannot hold a name that is not UTF-8, so it could never be removed
        # Every folder under a repo of dotfiles is "in" it, though the agent was never working on it.
        if not _holds_home(repo.path) and os.stat(repo.common).st_uid == os.getuid():
            return repo.path
    return None
