"""What crewd last saw on each of a repo's remotes, and whether the user's own git has heard from it since."""

import contextlib
import os

from msgspec import Struct

from crewd.files import paths
from crewd.git import reflog
from crewd.model import Repo
from crewd.store import versioned


class Copy(Struct, frozen=True):
    commit: str
    tracking: str | None
    """Where the remote-tracking branch stood at the time."""
    rewritten: bool
    """Whether that had commits which the remote has dropped."""
    postdated: frozenset[float] = frozenset()
    """The times of the user's earlier news that lay in the future, as after a clock is set back."""


class Sighting(Struct, frozen=True):
    url: str = ""
    at: float = 0
    default: str = ""
    users_default: str = ""
    """What `<remote>/HEAD` named at the time."""
    former_default: str = ""
    """The same, when the remote has moved on from it. Otherwise a difference may be the user's choice."""
    copies: dict[str, Copy] = {}
    """By branch."""
    agent_trouble: str = ""
    """Why this remote is not fetched in the background."""


class _File(Struct, frozen=True):
    remotes: dict[str, Sighting]


def _file(repo: Repo) -> str:
    return paths.state("remotes", f"{paths.slug(repo.common)}.json")


def load(repo: Repo) -> dict[str, Sighting]:
    """By remote."""
    stored = versioned.read(_file(repo), _File)
    return stored.remotes if stored else {}


def save(repo: Repo, remote: str, sighting: Sighting) -> None:
    versioned.write(_file(repo), _File(load(repo) | {remote: sighting}), durable=False)


def users_fetches(repo: Repo, branch: str, commit: str, after: float) -> set[float]:
    """The times, later than `after`, at which the user fetched `branch` and found it at `commit`.

    A fetch that moves no ref leaves no trace but FETCH_HEAD, of which each checkout has its own.
    """
    folders = [repo.common]
    with contextlib.suppress(OSError):
        folders += (entry.path for entry in os.scandir(f"{repo.common}/worktrees"))
    start, name = commit.encode(), os.fsencode(f"\tbranch '{branch}' of ")
    times = set()
    for folder in folders:
        with contextlib.suppress(OSError):
            if (written := os.stat(f"{folder}/FETCH_HEAD").st_mtime) > after:
                with open(f"{folder}/FETCH_HEAD", "rb") as rows:
                    if any(row.startswith(start) and name in row for row in rows):
                        times.add(written)
    return times


def users_news(repo: Repo, remote: str, branch: str, commit: str, after: float) -> set[float]:
    """The same, with the time at which the remote-tracking branch last moved, as it also does by a push."""
    ref = f"refs/remotes/{remote}/{branch}"
    moves = reflog.recent(repo.common, [ref]).get(ref, [])[:1]
    return users_fetches(repo, branch, commit, after) | {line.time for line in moves if line.time > after}
