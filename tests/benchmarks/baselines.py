"""What one would do without crewd."""

import subprocess


def git(lab, *args, cwd=None):
    return subprocess.run(["git", *args], cwd=cwd or lab.repo, env=lab.env, capture_output=True)


def delete_merged_branches(lab):
    branch = lab.git("symbolic-ref", "--short", "HEAD")
    lab.git("config", "delete-merged-branches.configured", "5.0.0+")
    lab.run("git-delete-merged-branches", "--effort", "3", "--dry-run", "--yes", "--branch", branch, timeout=None)


def status(lab, trees):
    for tree in trees:
        # Without the index refresh, which would change the input for whatever is measured next.
        git(lab, "--no-optional-locks", "status", "--porcelain", cwd=tree)


def status_and_cherry(lab, trees):
    status(lab, trees)
    for tree in trees:
        git(lab, "cherry", "origin/HEAD", cwd=tree)


def remove(lab, trees):
    for tree in trees:
        assert git(lab, "worktree", "remove", "--force", tree).returncode == 0
