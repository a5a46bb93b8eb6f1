"""What one would do with plain git."""

import subprocess


def git(lab, *args, cwd=None, stdin=None):
    return subprocess.run(["git", *args], cwd=cwd or lab.repo, env=lab.env, input=stdin, capture_output=True)


def ladder(lab, branch):
    """Ever dearer checks, as worktrunk makes them: same trees, a merge that adds nothing, then the patch id."""
    fork = git(lab, "merge-base", "HEAD", branch).stdout.decode().strip()
    ours, theirs, forked = git(
        lab, "rev-parse", *(f"{name}^{{tree}}" for name in ("HEAD", branch, fork))
    ).stdout.split()
    if theirs in (ours, forked):
        return True
    trial = git(lab, "merge-tree", "--write-tree", "HEAD", branch)
    if not trial.returncode:
        return trial.stdout.strip() == ours
    newer = git(lab, "rev-list", f"{fork}..HEAD").stdout
    if len(newer.split()) > 500:
        return False
    patches = (
        git(lab, "diff-tree", "-p", fork, branch).stdout,
        git(lab, "diff-tree", "-p", "--stdin", stdin=newer).stdout,
    )
    wanted, known = (git(lab, "patch-id", "--verbatim", stdin=patch).stdout.split() for patch in patches)
    return wanted[0] in known


def status_and_cherry(lab, trees):
    for tree in trees:
        # Without the index refresh, which would change the input for whatever is measured next.
        git(lab, "--no-optional-locks", "status", "--porcelain", cwd=tree)
        git(lab, "cherry", "origin/HEAD", cwd=tree)


def remove(lab, trees):
    for tree in trees:
        assert git(lab, "worktree", "remove", tree).returncode == git(lab, "branch", "-D", tree.name).returncode == 0
