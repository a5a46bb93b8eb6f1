"""Undo. The same steps reverse a removal that was refused, and finish whatever a crash cut short."""

import contextlib
import itertools
import os
from collections.abc import Callable
from pathlib import Path

from msgspec import Struct, structs

from crewd.collect import commits, guards, ledger, lfs, spared, stacks, stand_in, tracked_files, trash
from crewd.collect.trash import Entry
from crewd.config.roots import Roots
from crewd.config.schema import RepoSettings
from crewd.files import documents, paths
from crewd.git import branches, registry, unregistered
from crewd.git.command import git
from crewd.git.locate import pointer
from crewd.git.reader import reading
from crewd.messages import text
from crewd.messages.errors import CrewdError
from crewd.model import Worktree
from crewd.store import pins
from crewd.store.records import Record


class Restored(Struct, frozen=True):
    worktree: Worktree
    record: Record
    missing: list[str]
    """A sentence for each thing that did not come back."""


def restore(entry: Entry, settings: RepoSettings, taken_ports: Callable[[], set[int]], *, pin: bool) -> Restored:
    _check_free(entry)
    if pin:
        pins.place(entry.worktree_id)  # first, so that a crash cannot leave it back but unpinned
    entry, missing = _restore_files(entry)
    with reading(entry.repo) as reader:
        worktree = registry.read(entry.live_admin, reader)
    if worktree is None:
        raise CrewdError(f"{entry.path} was removed again while it was being restored")
    if pin and worktree.id != entry.worktree_id:
        pins.place(worktree.id)
        pins.lift(entry.worktree_id)
    managed = Roots(settings).manages(worktree.path)
    record = Record(
        entry.path,
        worktree.branch,
        "queued" if managed else "adopted",
        port=0 if entry.port in taken_ports() else entry.port,
        managed=managed,
        released=entry.released,
        announced=("worktree_created", "worktree_merged") if entry.action == "collect" else ("worktree_created",),
    )
    return Restored(worktree, record, missing)


def _check_free(entry: Entry) -> None:
    """Refuse, before anything is touched, when the path or the branch has been taken."""
    where = f"its ignored and uncommitted files are in {entry.tree}"
    if not os.path.isdir(entry.repo.common):
        raise CrewdError(f"the repo is no longer at {entry.repo.path}", f"`crewctl add` it where it is now; {where}")
    if os.path.lexists(entry.path):
        raise CrewdError(f"{entry.path} exists", "move it away and restore again")
    with reading(entry.repo) as reader:
        others = registry.worktrees(entry.repo, reader)
        main_branch = registry.head_of(entry.repo.common, reader)[0]
    if other := next((other for other in others if other.path == entry.path), None):
        advice = f"run `{guards.to_forget(entry.repo.path, other)}` and try again"
        raise CrewdError(f"git still lists another worktree at {entry.path}", advice)
    if branch := entry.branch:
        words = map(text.shell_word, (entry.repo.path, branch.name, f"{branch.name}-{entry.id}"))
        rename = "rename it with `git -C {} branch -m {} {}` and restore again; ".format(*words) + where
        if branch.name in (main_branch, *(other.branch for other in others)):
            raise CrewdError(f"branch {branch.name} is checked out elsewhere", rename)
        if branches.tip(entry.repo.common, branch.ref) not in (None, branch.head):
            raise CrewdError(f"branch {branch.name} now holds other work", rename)


def _restore_files(entry: Entry) -> tuple[Entry, list[str]]:
    """Returns the entry with the admin name that it came back under, and what is missing."""
    stand_in.dismiss(entry.live_admin)
    trash.reinstate(entry)
    missing = commits.bring_back(entry) + _losses(entry)
    names = (f"{entry.admin_name}{number or ''}" for number in itertools.count())
    name = next(name for name in names if not os.path.lexists(f"{entry.repo.common}/worktrees/{name}"))
    paths.make_private(entry.tree)
    entry = trash.save(entry, stage="restoring", admin_name=name)
    try:
        return entry, missing + _bring_back(entry)
    except (CrewdError, OSError) as error:
        if not os.path.lexists(entry.tree):
            raise
        _leave_in_trash(entry)
        raise CrewdError(str(error), f"it is still in the trash, and its own files are in {entry.tree}") from None


def _losses(entry: Entry) -> list[str]:
    if not os.path.isdir(entry.tree):
        return [f"its ignored and uncommitted files were in {entry.tree}, which has been deleted"]
    losses = []
    listed = set(entry.holdings.unique if entry.holdings else ()) - set(entry.dirty)
    if gone := sorted(path for path in listed if not os.path.lexists(f"{entry.tree}/{path}")):
        losses.append(f"something else has deleted these from the trash: {text.some(gone)}")
    if entry.expired:
        losses.append(f"your changes to its dependencies were deleted after gc.keep_trash: {entry.expired}")
    if entry.dirty and not os.path.exists(f"{entry.admin}/index"):
        losses.append("its index has been deleted, so its changes are back but none is staged")
    return losses


def recover(entry: Entry) -> Entry | None:
    """Settle an entry that is between two states. Returns it if it remains in the trash."""
    if entry.stage == "emptying":
        trash.discard(entry)
        return None
    if entry.stage not in ("removing", "restoring"):
        return entry
    stand_in.settle(entry)
    stand_in.dismiss(entry.live_admin)
    if not os.path.lexists(entry.tree) and not os.path.lexists(entry.admin):
        _forget(entry)
        return None
    try:
        if os.path.lexists(entry.path):
            raise CrewdError(f"{entry.path} has been taken")
        commits.bring_back(entry)
        _bring_back(entry)
    except (CrewdError, OSError):
        if os.path.lexists(entry.tree):
            return _leave_in_trash(entry)
        raise
    return None


def _forget(entry: Entry) -> None:
    if entry.action == "shelve":
        git(entry.repo.common, "update-ref", "-d", f"{trash.SHELVED}/{entry.id}")
    stacks.forget(entry)
    trash.discard(entry)


def _admin_is_live(entry: Entry) -> bool:
    link = pointer(f"{entry.live_admin}/gitdir")
    if os.path.lexists(entry.admin) or link is None or os.path.lexists(f"{entry.path}/.git"):
        return False
    return os.path.realpath(link) == f"{entry.path}/.git"


def _leave_in_trash(entry: Entry) -> Entry:
    if _admin_is_live(entry):
        os.rename(entry.live_admin, entry.admin)
    if entry.branch and entry.stage == "restoring":
        branches.drop_if_unfinished(entry.repo.common, entry.branch)
    return trash.save(entry, stage="removed")


def _bring_back(entry: Entry) -> list[str]:
    """The files move last, so that for as long as they are in the trash, this can run again."""
    # A removal that never dropped the branch must leave it alone: someone may have just committed to it.
    if entry.branch and entry.stage == "removing" and not branches.tip(entry.repo.common, entry.branch.ref):
        entry = structs.replace(entry, stage="restoring")
        with contextlib.suppress(OSError):  # a full disk may be why the removal is being reversed
            trash.save(entry)
    if entry.branch and entry.stage == "restoring":
        branches.recreate(entry.repo.common, entry.branch)
    missing = []
    if not _admin_is_live(entry):
        if entry.stage == "restoring" or not os.path.lexists(entry.admin) or ledger.read(entry):
            missing = _refill(entry)
        os.makedirs(os.path.dirname(entry.live_admin), exist_ok=True)
        os.rename(entry.admin, entry.live_admin)
    os.makedirs(os.path.dirname(entry.path), exist_ok=True)
    os.rename(entry.tree, entry.path)
    _forget(entry)
    return missing


def _refill(entry: Entry) -> list[str]:
    """Write back what slimming freed, and point the links at where things are going."""
    if not os.path.exists(f"{entry.admin}/index"):
        ref = entry.branch.ref if entry.branch else None
        unregistered.make_admin(entry.admin, entry.repo.common, ref, entry.head, linked_by="../..")
    lfs.bring_back(entry)
    tree_was_lost = not os.path.lexists(f"{entry.tree}/.git")
    freed, missing = ledger.read(entry), []
    for prefix, git_dir in entry.checkouts():
        if not os.path.isdir(git_dir):
            missing.append(f"the repository of the submodule {prefix} has been deleted; run `git submodule update`")
            continue
        os.makedirs(os.path.join(entry.tree, prefix), exist_ok=True)
        checkout = tracked_files.Checkout(entry, prefix, git_dir)
        if freed:
            tracked_files.write_back(entry, checkout, freed.tracked)
        unrecorded = tracked_files.check_out_missing(entry, checkout, () if tree_was_lost else set(entry.dirty))
        if unrecorded and not tree_was_lost and freed and not set(unrecorded) <= set(freed.tracked.left):
            missing.append(f"these were checked out afresh, and may differ in form: {text.some(unrecorded)}")
        target = entry.live_admin + git_dir.removeprefix(entry.admin)
        target = os.path.relpath(target, os.path.join(entry.path, prefix)) if prefix else target
        Path(checkout.tree, ".git").write_bytes(os.fsencode(f"gitdir: {target}\n"))
    Path(entry.admin, "gitdir").write_bytes(os.fsencode(f"{entry.path}/.git\n"))
    if freed and freed.dependencies.parts:
        spared.remember(entry.tree, entry.admin, freed.dependencies.spared)
    if guards.is_stale_lock(os.fsdecode(documents.read_bytes(f"{entry.admin}/locked") or b"")):
        os.unlink(f"{entry.admin}/locked")
    return missing
