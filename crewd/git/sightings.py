"""What crewd last saw on each of a repo's remotes, and whether the user's own git has heard from it since."""

import contextlib
import os

from msgspec import Struct

from crewd.files import paths
from crewd.model import Repo
from crewd.store import versioned


class Copy(Struct, frozen=True):
    commit: str
    tracking: str | None
    """Where the remote-tracking branch stood at the time."""
    rewritten: bool
    """Whether that had commits which the remote has dropped."""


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


def users_last_fetch(repo: Repo, branch: str, commit: str, after: float) -> float:
    """When the user last fetched `branch` and found it at `commit`; 0 unless that is later than `after`.

    A fetch that moves no ref leaves no trace but FETCH_HEAD, of which each checkout has its own.
    """
    folders = [repo.common]
    with contextlib.suppress(OSError):
        folders += (entry.path for entry in os.scandir(f"{repo.common}/worktrees"))
    start, name = commit.encode(), os.fsencode(f"\tbranch '{branch}' of ")
    latest = after
    for folder in folders:
        with contextlib.suppress(OSError):
            if (written := os.stat(f"{folder}/FETCH_HEAD").st_mtime) > latest:
                with open(f"{folder}/FETCH_HEAD", "rb") as rows:
                    if any(row.startswith(start) and name in row for row in rows):
                        latest = written
    return latest if latest > after else 0
