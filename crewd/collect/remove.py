"""Removal is a move: record the intent, pin the commits, check again, rename, check once more, drop the branch."""

import os
import secrets
import time
from collections.abc import Callable

from crewd.collect import inspection, presence, restore, stand_in, trash
from crewd.collect.decide import Action
from crewd.collect.inspection import Inspection
from crewd.collect.trash import Entry
from crewd.files import folders, paths
from crewd.git import branches, reflog
from crewd.git.command import git
from crewd.git.reader import reading
from crewd.git.registry import head_of
from crewd.messages.errors import CrewdError
from crewd.model import Reason, Repo, Worktree
from crewd.store.records import Record


class Refused(CrewdError):
    """A guard spoke up at the last moment. The worktree is as it was."""

    def __init__(self, *reasons: Reason) -> None:
        super().__init__(reasons[0].detail)
        self.reasons = reasons


def remove(repo: Repo, worktree: Worktree, action: Action, record: Record, check: Callable[[], Inspection]) -> Entry:
    """`check` runs every guard afresh, and raises `Refused` if one objects."""
    entry = _describe(repo, worktree, action, record)
    try:
        trash.save(entry)
        trash.pin(entry)
        found = check()
        if found.submodules:
            entry = trash.save(entry, submodules=found.submodules)
        os.rename(worktree.path, entry.tree)
        stand_in.withdraw(entry)
        _verify(entry, found)
        if entry.branch and action == "collect":
            branches.drop(repo.common, entry.branch)
        return trash.save(entry, stage="removed")
    except (CrewdError, OSError):
        if left := restore.recover(entry):
            return left
        raise


def _describe(repo: Repo, worktree: Worktree, action: Action, record: Record) -> Entry:
    assert worktree.head
    own_refs = ["HEAD", *([f"refs/heads/{worktree.branch}"] if worktree.branch else [])]
    logs = reflog.read(worktree.admin, own_refs)
    commits = {worktree.head, *(line.commit for log in logs.values() for line in log)}
    # The head's parents need no pin of their own, and most logs hold little else.
    pins = git(repo.common, "merge-base", "--independent", *commits).split() if len(commits) > 1 else [worktree.head]
    if folders.children(f"{worktree.admin}/refs") or os.path.isdir(f"{worktree.admin}/reftable"):
        pins += git(worktree.admin, "for-each-ref", "--format=%(objectname)", "refs/worktree", "refs/bisect").split()
    branch = None
    if worktree.branch:
        with reading(repo) as reader:
            configured = any(key.startswith(f"branch.{worktree.branch}.") for key in reader.config)
        branch = branches.save(
            repo.common, worktree.branch, worktree.head, logs.get(own_refs[1], []), configured=configured
        )
    id = secrets.token_hex(4)
    tree = os.path.join(folders.storage_for(os.path.dirname(worktree.path), "trash"), id)
    paths.make_private(f"{repo.common}/crewd-trash")
    return Entry(
        id=id,
        stage="removing",
        action=action,
        removed_at=time.time(),
        repo=repo,
        path=worktree.path,
        worktree_id=worktree.id,
        admin_name=os.path.basename(worktree.admin),
        tree=tree,
        head=worktree.head,
        branch=branch,
        pins=pins,
        submodules={},
        released=record.released,
        port=record.port,
    )


def _verify(entry: Entry, before: Inspection) -> None:
    """Nobody can reach the worktree by its name now, so whoever got in since the check shows here."""
    if occupant := presence.occupants([entry.tree]) or presence.occupants([entry.admin]):
        raise Refused(*occupant.values())
    with reading(entry.repo) as reader:
        head = head_of(entry.admin, reader)[1]
    if head != entry.head or inspection.surveys(entry.tree, entry.admin) != (before.files, before.admin):
        raise Refused(Reason("recent", "it changed while it was being removed"))
