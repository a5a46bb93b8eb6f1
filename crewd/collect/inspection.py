"""The guards that need a look at a worktree's files."""

import os

from msgspec import Struct

from crewd import system
from crewd.collect import nested_repos, receipt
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


def surveys(tree: str, admin: str) -> tuple[Survey, Survey]:
    return survey(tree), survey(admin)


def inspect(repo: Repo, worktree: Worktree, seen: tuple[Survey, Survey]) -> Inspection:
    """`seen` must be taken first: whatever changes after it then shows in the next fingerprint."""
    files, admin = seen
    reasons: list[Reason] = []
    dirty: list[str] = []
    checkouts = [("", worktree.admin)]
    for prefix, git_dir in checkouts:
        tree = os.path.join(worktree.path, prefix).rstrip("/")
        reasons += _operations(git_dir)
        edited = _uncommitted(repo, worktree, prefix, git_dir)
        unusual = status.unusual(git_dir, tree)
        edited += status.hidden_edits(git_dir, tree, [entry for entry in unusual if entry.mode != status.GITLINK])
        for entry in unusual:
            if entry.mode != status.GITLINK:
                continue
            module = pointer(f"{tree}/{entry.path}/.git", "gitdir: ")
            if module and paths.within(os.path.realpath(module), f"{worktree.admin}/modules"):
                checkouts.append((os.path.join(prefix, entry.path), os.path.realpath(module)))
            elif folders.children(f"{tree}/{entry.path}"):  # git does not look into a submodule it never checked out
                edited.append(entry.path)
        dirty += [os.path.join(prefix, path.rstrip("/")) for path in dict.fromkeys(edited)]
    if dirty:
        reasons.append(Reason("dirty", f"{text.count(len(dirty), 'uncommitted file')}: {text.some(dirty)}"))
    modules = {prefix: os.path.relpath(git_dir, worktree.admin) for prefix, git_dir in checkouts[1:]}
    for path in files.repos:
        if path not in modules and not _can_be_made_again(worktree, path, dict(checkouts)):
            reasons.append(Reason("nested", f"it holds the repository {path}"))
    mounts = (mount for mount in system.mount_points() if paths.within(mount, worktree.path))
    reasons += [Reason("nested", f"a filesystem is mounted at {mount}") for mount in mounts]
    for module in folders.submodule_repos(worktree.admin):
        name = os.path.relpath(module, f"{worktree.admin}/modules")
        if nested_repos.submodule_has_unique_commits(module, worktree.admin, repo.common):
            reasons.append(Reason("nested", f"the submodule {name} has commits that exist nowhere else"))
        if folders.children(f"{module}/worktrees"):
            reasons.append(Reason("nested", f"the submodule {name} has worktrees of its own"))
    return Inspection(files, admin, tuple(reasons), tuple(dirty), modules)


def _uncommitted(repo: Repo, worktree: Worktree, prefix: str, git_dir: str) -> list[str]:
    """Paths in the checkout at `prefix`, apart from litter and what the preparation left."""
    changes = status.changes(git_dir, os.path.join(worktree.path, prefix).rstrip("/"))
    unstaged = {os.path.join(prefix, path): code for code, path in changes if code in ("??", " M")}
    nobodys = receipt.left_by_preparation(worktree.path, worktree.admin, unstaged) if unstaged else set()
    nobodys.update(path for path, code in unstaged.items() if code == "??" and is_litter(repo, worktree.path, path))
    return [path for code, path in changes if code not in ("??", " M") or os.path.join(prefix, path) not in nobodys]


def is_litter(repo: Repo, tree: str, path: str, home: str = "") -> bool:
    """An untracked file that is nobody's work. Links count since an ignore pattern that ends in "/" misses them.

    `home` is where `tree` belongs, if it is in the trash.
    """
    name, file = os.path.basename(path), f"{tree}/{path}"
    if not os.path.islink(file):
        return name == ".DS_Store"
    if name in folders.LINKABLE_DEPENDENCIES:
        return True
    target = os.path.join(home or tree, os.path.dirname(path), os.readlink(file))
    return os.path.realpath(target) == os.path.realpath(f"{repo.path}/{path}")


def _can_be_made_again(worktree: Worktree, path: str, checkouts: dict[str, str]) -> bool:
    """A clean clone, or a bare repo that is tracked as files."""
    if os.path.lexists(f"{worktree.path}/{path}/.git"):
        return nested_repos.clean_clone_files(worktree.path, path) is not None
    prefix = max((prefix for prefix in checkouts if folders.is_under(path, [prefix])), key=len)
    head = os.path.relpath(f"{path}/HEAD", prefix or ".")
    return bool(status.tracked(checkouts[prefix], os.path.join(worktree.path, prefix), f":(literal){head}"))


def _operations(git_dir: str) -> list[Reason]:
    present = set(os.listdir(git_dir))
    if "reftable" in present and "MERGE_MSG" in present:
        present.update(ref for ref in ("CHERRY_PICK_HEAD", "REVERT_HEAD") if tip(git_dir, ref))
    return [Reason("operation", f"{what} is in progress") for name, what in _OPERATIONS.items() if name in present][:1]
