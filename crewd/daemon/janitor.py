"""The trash's index, and the slow deleting that happens in the background."""

import contextlib
import os
import threading
from collections.abc import Callable, Iterator

from crewd.collect import expire, restore, slim, stand_in, trash
from crewd.collect.trash import Entry
from crewd.daemon.queue import WorkQueue
from crewd.files import documents, folders
from crewd.messages.errors import CrewdError
from crewd.model import Repo
from crewd.store import log

_BETWEEN_STATES = ("removing", "restoring", "emptying")
_RETRY_AFTER = 600


class Janitor:
    def __init__(self) -> None:
        self._entries: dict[str, Entry] = {}
        self._claims = threading.Condition()
        self._claimed: set[str] = set()
        self.troubles: dict[str, str] = {}
        self.chores = WorkQueue[str]("chore", 4)
        """A key is a trash entry's id, or the path of a folder to delete."""

    def start(self) -> None:
        self._entries = {entry.id: entry for entry in trash.in_state()}
        self.chores.start(lambda key: self._delete(key) if os.path.isabs(key) else self._tidy(key))

    def entries(self) -> list[Entry]:
        return sorted(self._entries.copy().values(), key=lambda entry: entry.removed_at)

    def add(self, entry: Entry) -> None:
        self._entries[entry.id] = entry

    @contextlib.contextmanager
    def _claim(self, id: str) -> Iterator[None]:
        with self._claims:
            self._claims.wait_for(lambda: id not in self._claimed)
            self._claimed.add(id)
        try:
            yield
        finally:
            with self._claims:
                self._claimed.discard(id)
                self._claims.notify_all()

    def change(self, id: str, change: Callable[[Entry], Entry | None]) -> bool:
        """Run `change` with the entry to itself, and keep what it returns. False if there is no such entry."""
        with self._claim(id):
            if (entry := self._entries.get(id)) is None:
                return False
            if changed := change(entry):
                self._entries[id] = changed
            else:
                del self._entries[id]
            self.troubles.pop(id, None)
            return True

    def wait_for_slimming(self, timeout: float) -> None:
        with self._claims:
            self._claims.wait_for(lambda: all(e.holdings or e.id in self.troubles for e in self.entries()), timeout)

    def _delete(self, folder: str) -> None:
        try:
            folders.delete(folder)
        except OSError as error:
            log.warning("cannot delete a leftover yet", path=folder, error=str(error))
            self.chores.add(folder, _RETRY_AFTER)

    def _attempt(self, id: str, change: Callable[[Entry], Entry | None]) -> None:
        try:
            self.change(id, change)
        except (CrewdError, OSError) as error:
            if self.troubles.get(id) != str(error):
                log.warning("trash entry left as it is", id=id, error=str(error))
            self.troubles[id] = str(error)

    def take_over(self, repo: Repo) -> None:
        """Learn the repo's entries, and finish or reverse whatever was cut short."""
        for draft in documents.drafts(f"{repo.common}/crewd-trash"):
            with self._claims, contextlib.suppress(OSError):
                if not self._claimed:
                    os.unlink(draft)
        for id in trash.ids_in_repo(repo):
            if trash.in_repo(repo, id) != self._entries.get(id):
                with self._claim(id):
                    if entry := trash.in_repo(repo, id):
                        self.add(entry)
        for entry in self.entries():
            if entry.repo == repo and entry.stage in _BETWEEN_STATES:
                log.info("finishing an interrupted operation", worktree=entry.path, stage=entry.stage)
                self._attempt(entry.id, restore.recover)
        stand_in.dismiss_all(repo)
        self.tidy_all()

    def tidy_all(self) -> None:
        for entry in self.entries():
            if entry.stage in ("removed", "emptying") and os.path.isdir(entry.repo.common):
                self.chores.add(entry.id)

    def _tidy(self, id: str) -> None:
        def tidy(entry: Entry) -> Entry | None:
            if entry.stage != "removed":
                return restore.recover(entry)
            return trash.save(entry, stage="slim", holdings=slim.slim(entry, expire=False))

        self._attempt(id, tidy)

    def expire(self, repo: Repo, before: float, configured_base: str) -> None:
        def at_expiry(entry: Entry) -> Entry | None:
            left = expire.expire(entry, configured_base)
            log.info("trash entry holds unique work, and stays" if left else "trash entry expired", worktree=entry.path)
            return left

        for entry in self.entries():
            if entry.repo == repo and entry.stage in ("removed", "slim") and entry.removed_at < before:
                self._attempt(entry.id, at_expiry)
