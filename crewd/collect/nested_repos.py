"""Repositories inside a worktree, and whether they hold anything that exists nowhere else."""

import os
import re
import shutil
from pathlib import Path

from crewd.files import documents, folders, paths
from crewd.git import status, unregistered
from crewd.git.command import git, lines
from crewd.git.locate import line, pointer
from crewd.messages.errors import CrewdError

_CLONED = re.compile(r"0+ ([0-9a-f]+) .*\tclone: from ")
_MID_OPERATION = {"rebase-merge", "rebase-apply", "MERGE_HEAD", "sequencer", "BISECT_LOG", "index.lock"}


def _unfetched_commits(git_dir: str) -> list[str]:
    # A tag made here points at a commit that the reflog knows; other tags came from the remote.
    query = ("rev-list", "--exclude=refs/tags/*", "--all", "--reflog", "--not", "--remotes", "--ignore-missing")
    rows = (documents.read_bytes(f"{git_dir}/FETCH_HEAD") or b"").splitlines()
    fetched = [os.fsdecode(row.split()[0]) for row in rows if row.strip()]
    if cloned := _CLONED.match(line(f"{git_dir}/logs/HEAD") or ""):
        fetched.append(cloned[1])
    return git(git_dir, *query, "--not", "--stdin", tree=git_dir, stdin=lines(f"^{oid}" for oid in fetched)).split()


def submodule_has_unique_commits(module: str, admin: str, common: str) -> bool:
    """Whether it has commits that neither its remotes nor the main checkout's copy of it have."""
    commits = _unfetched_commits(module)
    twin = os.path.join(common, os.path.relpath(module, admin))
    if not commits or not os.path.isdir(twin):
        return bool(commits)
    return " missing" in git(twin, "cat-file", "--batch-check", tree=twin, stdin=lines(commits))


def clean_clone_files(tree: str, path: str) -> list[str] | None:
    """The tracked files of the repo at `path`, if cloning again would give all that it has. Otherwise None."""
    top = f"{tree}/{path}"
    git_dir = os.path.realpath(pointer(f"{top}/.git", "gitdir: ") or f"{top}/.git")
    try:
        if not paths.within(git_dir, os.path.realpath(tree)) or not _only_mirrors_a_remote(git_dir):
            return None
        head = git(git_dir, "rev-parse", "--verify", "HEAD", tree=git_dir).strip()
        # Not in its own git directory: a sandboxed hook may have written that, and `git status` runs its filters.
        with unregistered.scratch([f"{git_dir}/objects"], head) as scratch:
            Path(scratch, "HEAD").write_text(f"{head}\n")
            shutil.copy2(f"{git_dir}/index", scratch)
            files = status.tracked(scratch, top)
            hidden = [file for file in files if file.flag != "H" and file.mode != status.GITLINK]
            if status.changes(scratch, top) or status.hidden_edits(scratch, top, hidden):
                return None
        return [file.path for file in files]
    except (CrewdError, OSError):
        return None


def _only_mirrors_a_remote(git_dir: str) -> bool:
    if _MID_OPERATION.intersection(os.listdir(git_dir)) or folders.children(f"{git_dir}/worktrees"):
        return False
    has_remote = b'[remote "' in (documents.read_bytes(f"{git_dir}/config") or b"")
    return has_remote and not any(map(_unfetched_commits, [git_dir, *folders.submodule_repos(git_dir)]))
