"""The guards that need a look at a worktree's files."""

import os

from msgspec import Struct

from crewd import system
from crewd.collect import submodules
from crewd.collect.survey import Survey, survey
from crewd.files import folders, paths
from crewd.git import status
from crewd.git.branches import tip
from crewd.git.locate import pointer
from crewd.messages import text
from crewd.model import Reason, Repo, Worktree

_OPERATIONS = {
    "rebase-merge": "a rebase",
    "rebase-apply": "a rebase or `git am`",
    "MERGE_HEAD": "a merge",
    "CHERRY_PICK_HEAD": "a cherry-pick",
    "REVERT_HEAD": "a revert",
    "sequencer": "a cherry-pick or revert",
    "BISECT_LOG": "a bisection",
    "HEAD.lock": "a git command",
}


class Inspection(Struct, frozen=True):
    files: Survey
    admin: Survey
    reasons: tuple[Reason, ...]
    dirty: tuple[str, ...]
    submodules: dict[str, str]
    """Each checked-out submodule's path, and its repository's path under the admin directory."""
    thorough: bool
    """False when index flags and submodules were not checked, as is enough for a worktree that stays anyway."""


def surveys(tree: str, admin: str) -> tuple[Survey, Survey]:
    return survey(tree), survey(admin)


def inspect(repo: Repo, worktree: Worktree, seen: tuple[Survey, Survey], *, thorough: bool = True) -> Inspection:
    """`seen` must be taken first: whatever changes after it then shows in the next fingerprint."""
    files, admin = seen
    thorough = thorough or bool(files.repos or admin.repos)
    reasons: list[Reason] = []
    dirty: list[str] = []
    checkouts = [("", worktree.admin)]
    for prefix, git_dir in checkouts:
        tree = os.path.join(worktree.path, prefix).rstrip("/")
        reasons += _operations(git_dir)
        edited = status.uncommitted(git_dir, tree)
        unusual = status.unusual(git_dir, tree) if thorough else []
        edited += status.hidden_edits(git_dir, tree, [entry for entry in unusual if entry.mode != status.GITLINK])
        for entry in unusual:
            if entry.mode != status.GITLINK:
                continue
            module = pointer(f"{tree}/{entry.path}/.git", "gitdir: ")
            if module and paths.within(os.path.realpath(module), f"{worktree.admin}/modules"):
                checkouts.append((os.path.join(prefix, entry.path), os.path.realpath(module)))
            elif folders.children(f"{tree}/{entry.path}"):  # git does not look into a submodule it never checked out
                edited.append(entry.path)
        dirty += [os.path.join(prefix, path) for path in dict.fromkeys(edited)]
    if dirty:
        reasons.append(Reason("dirty", f"{text.count(len(dirty), 'uncommitted file')}: {text.some(dirty)}"))
    modules = {prefix: os.path.relpath(git_dir, worktree.admin) for prefix, git_dir in checkouts[1:]}
    reasons += [Reason("nested", f"it holds the repository {path}") for path in files.repos if path not in modules]
    mounts = (mount for mount in system.mount_points() if paths.within(mount, worktree.path))
    reasons += [Reason("nested", f"a filesystem is mounted at {mount}") for mount in mounts]
    for module in folders.submodule_repos(worktree.admin):
        name = os.path.relpath(module, f"{worktree.admin}/modules")
        if submodules.has_unique_commits(module, worktree.admin, repo.common):
            reasons.append(Reason("nested", f"the submodule {name} has commits that exist nowhere else"))
        if folders.children(f"{module}/worktrees"):
            reasons.append(Reason("nested", f"the submodule {name} has worktrees of its own"))
    return Inspection(files, admin, tuple(reasons), tuple(dirty), modules, thorough)


def _operations(git_dir: str) -> list[Reason]:
    present = set(os.listdir(git_dir))
    if "reftable" in present and "MERGE_MSG" in present:
        present.update(ref for ref in ("CHERRY_PICK_HEAD", "REVERT_HEAD") if tip(git_dir, ref))
    return [Reason("operation", f"{what} is in progress") for name, what in _OPERATIONS.items() if name in present][:1]
