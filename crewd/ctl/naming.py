"""From what the user typed to a path for the daemon. The names that `status` shows work too."""

from __future__ import annotations

import os

from crewd.ctl import client
from crewd.files import paths
from crewd.messages import text
from crewd.messages.errors import CrewdError, UsageError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from crewd.wire.replies import TrashEntry, Worktree


def here() -> str:
    try:
        return os.getcwd()
    except FileNotFoundError:  # the shell is in a worktree that has been removed
        return os.path.join("/", os.environ.get("PWD", ""))


def absolute(path: str | None) -> str:
    """The daemon has its own working directory. The last part is left as it is if it has become a link."""
    whole = os.path.normpath(os.path.join(here(), path or "."))
    if not os.path.islink(whole):
        return paths.real(whole)
    return os.path.join(paths.real(os.path.dirname(whole)), os.path.basename(whole))


def named(name: str, rows: Sequence[Worktree | TrashEntry]) -> str | None:
    """The path of the row with this branch, or of the detached one whose path ends so. The current repo's wins."""
    matches = [row for row in rows if row["branch"] == name]
    matches = matches or [row for row in rows if not row["branch"] and row["path"].endswith(f"/{name}")]
    if len(matches) > 1:
        cwd = here()
        current = {row["repo"] for row in rows if paths.within(cwd, row["repo"]) or paths.within(cwd, row["path"])}
        matches = [row for row in matches if row["repo"] in current] or matches
    found = sorted({row["path"] for row in matches})
    if len(found) > 1:
        raise UsageError(f"{name} could mean {text.some(found)}", "give the path")
    return found[0] if found else None


def worktrees(given: Sequence[str]) -> list[str]:
    if "" in given:  # an unset shell variable must not stand for the current worktree
        raise UsageError("a PATH is empty")
    names = set(filter(_may_be_a_name, given))
    rows = _listed() if names else []
    if not all(named(name, rows) for name in names):
        _listed(here())  # asked about a repo, the daemon reads it again, and so finds a worktree made just now
        rows = _listed()
    return [_by_name(name, rows) if name in names else absolute(name) for name in given]


def _may_be_a_name(given: str) -> bool:
    """A branch wins over a mere folder: `done docs` must not take the worktree that has a docs folder."""
    return given.partition("/")[0] not in ("", ".", "..") and not os.path.lexists(f"{given}/.git")


def _by_name(name: str, rows: list[Worktree]) -> str:
    if found := named(name, rows):
        return found
    path = absolute(name)
    # The daemon would take a misspelt branch for a file in the current worktree.
    if not os.path.lexists(path) and any(path.startswith(f"{row['path']}/") for row in rows):
        raise CrewdError(f"no worktree or folder is called {name}", "`crewctl status` lists the worktrees")
    return path


def _listed(path: str | None = None) -> list[Worktree]:
    try:
        return client.call("status", path=path)["worktrees"]
    except CrewdError:  # a name is then taken for a path, and the command's own call gives the error
        return []


def worktree(given: str | None) -> str:
    return worktrees([given or "."])[0]


def trash_entries(given: str, entries: Sequence[TrashEntry]) -> list[TrashEntry]:
    """Those with this id, path or name, oldest first."""
    path = absolute(given)
    found = [entry for entry in entries if given == entry["id"] or path == entry["path"]]
    if not found and (by_name := named(given, entries)):
        found = [entry for entry in entries if entry["path"] == by_name and entry["branch"] in (given, None)]
    return found
