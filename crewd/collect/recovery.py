"""Learning a repo's trash from the disk, and finishing or reversing whatever was cut short."""

import contextlib
import os
from collections.abc import Collection

from msgspec import Struct

from crewd.collect import restore, stand_in, trash, upgrade
from crewd.collect.trash import Entry
from crewd.files import documents
from crewd.git import view
from crewd.messages.errors import CrewdError
from crewd.model import Repo
from crewd.store import log

_BETWEEN_STATES = ("removing", "restoring", "emptying")


class Recovered(Struct, frozen=True):
    entries: dict[str, Entry]
    troubles: dict[str, str] = {}
    """Why an entry could not be settled."""
    busy: frozenset[str] = frozenset()
    """The entries that had a job of their own, and were passed over."""

    def merged_with(self, known: dict[str, Entry], troubles: dict[str, str]) -> tuple[dict[str, Entry], dict[str, str]]:
        """What the busy entries' own jobs have said stands."""
        entries = {id: entry for id, entry in known.items() if id in self.busy}
        entries |= {id: entry for id, entry in self.entries.items() if id not in self.busy}
        return entries, {id: why for id, why in troubles.items() if id in entries} | self.troubles


def recover(repo_path: str, known: Collection[str], running: Collection[str]) -> Recovered:
    """No removal or restore may be under way in the repo. `running` has the ids that have some other job."""
    busy = frozenset(known).intersection(running)
    stored = (trash.stored(id) for id in known if id not in busy)
    entries = {entry.id: entry for entry in stored if entry and entry.repo.path == repo_path}
    try:
        repo = view.own_repo(repo_path)
    except (CrewdError, OSError):  # reading the repo reports that
        return Recovered(entries, {}, busy)
    for draft in () if busy else documents.drafts(f"{repo.common}/crewd-trash"):
        with contextlib.suppress(OSError):
            os.unlink(draft)
    troubles = {}
    for id in {*entries, *trash.ids_in_repo(repo)} - busy:
        try:
            _settle(repo, id, entries)
        except (CrewdError, OSError) as error:
            log.warning("trash entry left as it is", id=id, error=str(error))
            troubles[id] = str(error)
    stand_in.dismiss_all(repo)
    return Recovered(entries, troubles, busy)


def _settle(repo: Repo, id: str, entries: dict[str, Entry]) -> None:
    if (found := trash.in_repo(repo, id)) and found != entries.get(id):
        entries[id] = found
        trash.save(found)  # the repo has moved, or the state directory was lost
    entry = entries.get(id)
    if entry is None:
        return
    if entry.stage in _BETWEEN_STATES:
        log.info("finishing an interrupted operation", worktree=entry.path, stage=entry.stage)
    if left := restore.recover(entry):
        entries[id] = left
        entries[id] = upgrade.to_current(left)
    else:
        del entries[id]
