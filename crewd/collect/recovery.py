"""Learning a repo's trash from the disk, and finishing or reversing whatever was cut short."""

import contextlib
import os
from collections.abc import Collection

from crewd.collect import restore, stand_in, trash, upgrade
from crewd.collect.trash import Entry
from crewd.files import documents
from crewd.messages.errors import CrewdError
from crewd.model import Repo
from crewd.store import log

_BETWEEN_STATES = ("removing", "restoring", "emptying")


def recover(
    repo_path: str, repo: Repo | None, known: Collection[str], busy: Collection[str]
) -> tuple[dict[str, Entry], dict[str, str]]:
    """The entries by id, and why any could not be settled. No removal or restore may be under way in the repo.

    `repo` is None when it cannot be read. The entries with an id in `busy` have a job of their own, and are left out.
    """
    stored = (trash.stored(id) for id in known if id not in busy)
    entries = {entry.id: entry for entry in stored if entry and entry.repo.path == repo_path}
    if repo is None:
        return entries, {}
    for draft in () if busy else documents.drafts(f"{repo.common}/crewd-trash"):
        with contextlib.suppress(OSError):
            os.unlink(draft)
    troubles = {}
    for id in {*entries, *trash.ids_in_repo(repo)} - set(busy):
        try:
            _settle(repo, id, entries)
        except (CrewdError, OSError) as error:
            log.warning("trash entry left as it is", id=id, error=str(error))
            troubles[id] = str(error)
    stand_in.dismiss_all(repo)
    return entries, troubles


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
