"""Removal is a move: record the intent, pack the commits, check again, rename, check once more, drop the branch."""

import contextlib
import os
import secrets
import time
from collections.abc import Callable, Sequence

from msgspec import structs

from crewd.collect import commits, inspection, lfs, pool, presence, restore, stacks, stand_in, trash
from crewd.collect.inspection import Inspection
from crewd.collect.recheck import Decided, Refused
from crewd.collect.trash import Entry
from crewd.git import ancestry, branches, packs, reflog
from crewd.git.command import git
from crewd.git.reader import reading
from crewd.git.registry import head_of
from crewd.messages.errors import CrewdError
from crewd.model import Reason
from crewd.tools import table


def remove(decided: Decided, check: Callable[[], Inspection]) -> Entry:
    """`check` runs every guard afresh, and raises `Refused` if one objects."""
    repo, worktree = decided.view.repo, decided.worktree
    # A fresh clone has only what is published.
    rests_on = decided.view.base.published or decided.view.base.commits
    entry = _describe(decided, rests_on)
    try:
        trash.save(entry)
        pool.join(repo, entry.pool, entry.id, rests_on)
        _keep(entry, entry.pins, rests_on)
        if entry.action == "shelve" and not decided.intent.retire:
            git(repo.common, "update-ref", f"{trash.SHELVED}/{entry.id}", entry.head)
        found = check()
        if found.submodules or found.dirty:
            staged = packs.only_in_the_index(worktree.admin, entry.head) if found.dirty else []
            entry = trash.save(entry, submodules=found.submodules, dirty=list(found.dirty), staged=staged)
            _keep(entry, staged, [entry.head])
        os.rename(worktree.path, entry.tree)
        stand_in.withdraw(entry)
        _verify(entry, found, decided.intent.own_pids)
        trash.back_up(entry)
        kept = entry.action == "collect" and not _delete_branch(entry, decided)
        entry = trash.save(entry, stage="removed", branch_kept=kept)
    except (CrewdError, OSError):
        if left := restore.recover(entry):
            return left
        raise
    with contextlib.suppress(OSError):  # it stops at the first that holds something else
        for folder in table.parents_to_tidy(entry.path, repo.path):
            os.rmdir(folder)
    return entry


def _delete_branch(entry: Entry, decided: Decided) -> bool:
    if entry.branch is None:
        return True
    if table.branch_needed_by(entry.path, entry.repo.path):
        return False
    if decided.merged and stacks.as_of(decided.view, decided.at).has_work_on(entry.branch):
        stacks.delete_later(entry)
        return False
    return stacks.delete_now(entry.repo, entry.branch)


def _keep(entry: Entry, wanted: list[str], known: Sequence[str]) -> None:
    if wanted:
        commits.pack(entry, wanted, known)
        lfs.keep_history(entry, wanted, known)


def _describe(decided: Decided, rests_on: tuple[str, ...]) -> Entry:
    repo, worktree, head = decided.view.repo, decided.worktree, decided.worktree.head
    assert head
    ref = f"refs/heads/{worktree.branch}"
    logs = reflog.read(worktree.admin, ["HEAD", ref] if worktree.branch else ["HEAD"])
    held = {head, *commits.own_refs(worktree.admin)}
    everything = held | {line.commit for log in logs.values() for line in log}
    graph = ancestry.beyond(repo.common, everything, rests_on)
    others = [tip for tip in ancestry.independent(held | commits.not_replaced(logs, graph), graph) if tip != head]
    branch = None
    if worktree.branch:
        with reading(repo) as reader:
            configured = any(key.startswith(f"branch.{worktree.branch}.") for key in reader.config)
        branch = branches.save(repo.common, worktree.branch, head, logs.get(ref, []), configured=configured)
    id = secrets.token_hex(4)
    entry = Entry(
        id=id,
        stage="removing",
        action=decided.action,
        removed_at=time.time(),
        repo=repo,
        path=worktree.path,
        worktree_id=worktree.id,
        admin_name=os.path.basename(worktree.admin),
        tree=os.path.join(trash.storage(repo, os.path.dirname(worktree.path)), id),
        head=head,
        branch=branch,
        pins=ancestry.independent(everything, graph),
        submodules={},
        released=decided.record.released,
        port=decided.record.port,
        pool=pool.of(repo, lambda: trash.storage(repo, repo.path)),
        work=[head, *others],
        commits_on_branch=len(ancestry.reach([head], graph)) if branch and decided.action == "shelve" else 0,
    )
    unsure = others if decided.merged or branch else entry.work
    unique = commits.count_unique(entry, unsure, decided.view.base.configured) if unsure else 0
    return structs.replace(entry, unique_commits=unique)


def _verify(entry: Entry, before: Inspection, own_pids: tuple[int, ...]) -> None:
    """Nobody can reach the worktree by its name now, so whoever got in since the check shows here."""
    if occupants := presence.occupants([entry.tree, entry.admin], leave_out=own_pids):
        raise Refused(*occupants.values())
    with reading(entry.repo) as reader:
        head = head_of(entry.admin, reader)[1]
    if head != entry.head or inspection.surveys(entry.tree, entry.admin) != (before.files, before.admin):
        raise Refused(Reason("recent", "it changed while it was being removed"))
