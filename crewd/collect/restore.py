"""Undo. The same steps reverse a removal that was refused, and finish whatever a crash cut short."""

import contextlib
import itertools
import os
from pathlib import Path

from msgspec import structs

from crewd.collect import guards, stand_in, trash
from crewd.collect.trash import Entry
from crewd.files import documents, folders, paths
from crewd.git import branches, registry, status, unregistered
from crewd.git.command import git, lines
from crewd.git.locate import pointer
from crewd.git.reader import reading
from crewd.messages.errors import CrewdError


def check_free(entry: Entry) -> None:
    """Refuse, before anything is touched, when the path or the branch has been taken."""
    where = f"its ignored files are in {entry.tree}"
    if not os.path.isdir(entry.repo.common):
        raise CrewdError(f"the repo is no longer at {entry.repo.path}", f"`crewctl add` it where it is now; {where}")
    if os.path.lexists(entry.path):
        raise CrewdError(f"{entry.path} exists", "move it away and restore again")
    with reading(entry.repo) as reader:
        others = registry.worktrees(entry.repo, reader)
        main_branch = registry.head_of(entry.repo.common, reader)[0]
    if any(other.path == entry.path for other in others):
        raise CrewdError(f"git still lists another worktree at {entry.path}", "run `git worktree prune` and try again")
    if branch := entry.branch:
        rename = f"rename it with `git branch -m` and restore again; {where}"
        if branch.name in (main_branch, *(other.branch for other in others)):
            raise CrewdError(f"branch {branch.name} is checked out elsewhere", rename)
        if branches.tip(entry.repo.common, branch.ref) not in (None, branch.head):
            raise CrewdError(f"branch {branch.name} now holds other work", rename)


def restore(entry: Entry) -> Entry:
    """Bring back an entry that `check_free` passed. Returns it with the admin name that it came back under."""
    stand_in.dismiss(entry.live_admin)
    names = (f"{entry.admin_name}{number or ''}" for number in itertools.count())
    name = next(name for name in names if not os.path.lexists(f"{entry.repo.common}/worktrees/{name}"))
    paths.make_private(entry.tree)  # it is gone if the state directory was deleted
    entry = trash.save(entry, stage="restoring", admin_name=name)
    try:
        _bring_back(entry)
    except (CrewdError, OSError):
        if os.path.lexists(entry.tree):
            _leave_in_trash(entry)
        raise
    return entry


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
        _bring_back(entry)
    except (CrewdError, OSError):
        if os.path.lexists(entry.tree):
            return _leave_in_trash(entry)
        raise
    return None


def _forget(entry: Entry) -> None:
    if entry.stage == "removing" and entry.action == "shelve":
        git(entry.repo.common, "update-ref", "-d", f"{trash.SHELVED}/{entry.id}")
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


def _bring_back(entry: Entry) -> None:
    """The files move last, so that for as long as they are in the trash, this can run again."""
    # A removal that never dropped the branch must leave it alone: someone may have just committed to it.
    if entry.branch and entry.stage == "removing" and not branches.tip(entry.repo.common, entry.branch.ref):
        entry = structs.replace(entry, stage="restoring")
        with contextlib.suppress(OSError):  # a full disk may be why the removal is being reversed
            trash.save(entry)
    if entry.branch and entry.stage == "restoring":
        branches.recreate(entry.repo.common, entry.branch)
    if not _admin_is_live(entry):
        if entry.stage == "restoring" or not os.path.lexists(entry.admin):
            _refill(entry)
        os.makedirs(os.path.dirname(entry.live_admin), exist_ok=True)
        os.rename(entry.admin, entry.live_admin)
    os.makedirs(os.path.dirname(entry.path), exist_ok=True)
    os.rename(entry.tree, entry.path)
    _forget(entry)


def _refill(entry: Entry) -> None:
    """Check out again what slimming freed, and point the links at where things are going."""
    if not os.path.exists(f"{entry.admin}/index"):
        ref = entry.branch.ref if entry.branch else None
        unregistered.make_admin(entry.admin, entry.repo.common, ref, entry.head, linked_by="../..")
    for prefix, git_dir in entry.checkouts():
        if not os.path.isdir(git_dir):
            continue
        tree = os.path.join(entry.tree, prefix)
        os.makedirs(tree, exist_ok=True)
        wanted = (file.path for file in status.tracked(git_dir, tree) if not file.skipped)
        missing = [path for path in wanted if not os.path.lexists(os.path.join(tree, path))]
        _check_out(git_dir, tree, missing)
        target = entry.live_admin + git_dir.removeprefix(entry.admin)
        target = os.path.relpath(target, os.path.join(entry.path, prefix)) if prefix else target
        Path(tree, ".git").write_bytes(os.fsencode(f"gitdir: {target}\n"))
    Path(entry.admin, "gitdir").write_bytes(os.fsencode(f"{entry.path}/.git\n"))
    if guards.is_stale_lock(os.fsdecode(documents.read_bytes(f"{entry.admin}/locked") or b"")):
        os.unlink(f"{entry.admin}/locked")


def _check_out(git_dir: str, tree: str, files: list[str]) -> None:
    """Through a staging folder, so that a full disk or a crash leaves no half-written file in the tree."""
    staging = f"{tree.rstrip('/')}/.crewd-restoring"
    folders.delete(staging)
    if files:
        git(git_dir, "checkout-index", f"--prefix={staging}/", "-z", "--stdin", tree=tree, stdin=lines(files, "\0"))
    for path in files:
        target = os.path.join(tree, path)
        if not os.path.lexists(target):
            os.makedirs(os.path.dirname(target), exist_ok=True)
            os.rename(f"{staging}/{path}", target)
    folders.delete(staging)
