"""Submodule repositories, which live and die with their worktree's admin directory."""

import os

from crewd.files import documents
from crewd.git.command import git, lines


def has_unique_commits(module: str, admin: str, common: str) -> bool:
    """Whether it has commits that neither its remotes nor the main checkout's copy of it have."""
    # A tag made here points at a commit that the reflog knows; other tags came from the remote.
    query = ("rev-list", "--exclude=refs/tags/*", "--all", "--reflog", "--not", "--remotes", "--ignore-missing")
    fetched = (documents.read_bytes(f"{module}/FETCH_HEAD") or b"").splitlines()
    others = lines(f"^{row.split()[0].decode()}" for row in fetched if row.strip())
    commits = git(module, *query, "--not", "--stdin", tree=module, stdin=others).split()
    twin = os.path.join(common, os.path.relpath(module, admin))
    if not commits or not os.path.isdir(twin):
        return bool(commits)
    return " missing" in git(twin, "cat-file", "--batch-check", tree=twin, stdin=lines(commits))
