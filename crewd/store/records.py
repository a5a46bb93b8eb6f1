"""What crewd remembers of each repo's worktrees: only what git and the disk cannot tell it."""

import contextlib
import os
import threading
from collections.abc import Iterator

from msgspec import Struct

from crewd.files import paths
from crewd.model import PrepareState
from crewd.store import versioned


class Record(Struct, omit_defaults=True):
    path: str
    branch: str | None
    state: PrepareState
    detail: str = ""
    copied: tuple[str, ...] = ()
    port: int = 0
    managed: bool = False
    released: str = ""
    """The commit that the user vouched for with `crewctl prepare`."""
    asked: bool = False
    """Whether the user asked for the preparation that is under way."""
    announced: bool = False
    stripped: bool = False
    agent_seen: float = 0
    unmerged_head: str = ""
    merged: bool = False
    farewell: float = 0
    """When its `worktree_removing` hooks ended. What they wrote is not activity."""


class Event(Struct, frozen=True):
    name: str
    hook: str
    variables: dict[str, str]


class Memory(Struct):
    worktrees: dict[str, Record] = {}
    outbox: list[Event] = []
    """Events whose conditional hooks have yet to finish; saved in one write with the change that caused them."""
    base: tuple[str, ...] = ()
    tasks: dict[str, bool] = {}
    """Branch to whether its task opted out of preparation."""


def _file(repo_path: str) -> str:
    return paths.state("repos", f"{paths.slug(repo_path)}.json")


def forget(repo_path: str) -> None:
    with contextlib.suppress(FileNotFoundError):
        os.unlink(_file(repo_path))


class Records:
    """One repo's memory. A failed write loses nothing while the daemon lives, and is tried again."""

    def __init__(self, repo_path: str) -> None:
        self._file = _file(repo_path)
        stored = versioned.read(self._file, Memory)
        self.is_new = stored is None
        self.memory = stored or Memory()
        self.trouble = ""
        self.changed = threading.Condition()

    @contextlib.contextmanager
    def editing(self) -> Iterator[Memory]:
        with self.changed:
            try:
                yield self.memory
            finally:
                try:
                    versioned.write(self._file, self.memory, durable=False)
                    self.trouble = ""
                except OSError as error:
                    self.trouble = f"cannot save {self._file}: {error.strerror}"
                self.changed.notify_all()
