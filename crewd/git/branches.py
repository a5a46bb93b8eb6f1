"""Deleting a branch so that it can be made again, log and config included."""

import os
import threading

from msgspec import Struct

from crewd.git import reflog
from crewd.git.command import fields, git
from crewd.git.locate import line
from crewd.messages.errors import GitError

_LONGEST_LOG = 1000
# git takes one lock on the config and one on packed refs, and does not wait long for either.
_one_writer = threading.Lock()


class Branch(Struct, frozen=True):
    name: str
    head: str
    log: list[reflog.Line]
    config: list[tuple[str, str]]

    @property
    def ref(self) -> str:
        return f"refs/heads/{self.name}"


def _config(common: str, name: str) -> list[tuple[str, str]]:
    entries = (entry.partition("\n") for entry in fields(git(common, "config", "--local", "-lz")))
    return [(key, value) for key, _, value in entries if key.rpartition(".")[0] == f"branch.{name}"]


def save(common: str, name: str, head: str, log: list[reflog.Line], *, configured: bool) -> Branch:
    return Branch(name, head, log[:_LONGEST_LOG], _config(common, name) if configured else [])


def tip(common: str, ref: str) -> str | None:
    return git(common, "rev-parse", "-q", "--verify", ref, ok=(0, 1)).strip() or None


def in_use(common: str, admins: list[str]) -> set[str]:
    """The branches that a checkout is on, or will go back to after a rebase or bisection."""
    names = set()
    for git_dir in common, *admins:
        if git_dir != common and not os.path.exists(f"{git_dir}/gitdir"):
            continue
        head = line(f"{git_dir}/HEAD") or ""
        if head == "ref: refs/heads/.invalid":  # reftable
            head = "ref: " + git(git_dir, "symbolic-ref", "-q", "HEAD", ok=(0, 1, 128)).removesuffix("\n")
        if head.startswith("ref: refs/heads/"):
            names.add(head.removeprefix("ref: refs/heads/"))
            continue
        for file in "rebase-merge/head-name", "rebase-apply/head-name", "BISECT_START":
            names.add((line(f"{git_dir}/{file}") or "").removeprefix("refs/heads/"))
    return names - {""}


def drop(common: str, branch: Branch) -> None:
    """Fails, and changes nothing, if the branch has moved."""
    with _one_writer:
        git(common, "update-ref", "--no-deref", "-d", branch.ref, branch.head)
        if branch.config:
            # Someone else may hold the lock; a leftover section is harmless.
            git(common, "config", "--local", "--remove-section", f"branch.{branch.name}", ok=(0, 4, 128, 255))


def recreate(common: str, branch: Branch) -> None:
    """Safe to repeat: it carries on from wherever an earlier attempt stopped."""
    current = tip(common, branch.ref)
    steps = list(reversed(branch.log))
    if not steps or steps[-1].commit != branch.head:
        steps.append(reflog.Line(branch.head, "", "", "", "crewd: restored"))
    commits = [step.commit for step in steps]
    if current is not None and current not in commits:
        raise GitError(f"branch {branch.name} now holds other work")
    with _one_writer:
        for step in [] if current == branch.head else steps[commits.index(current) + 1 if current else 0 :]:
            who = {"GIT_COMMITTER_NAME": step.name, "GIT_COMMITTER_EMAIL": step.email, "GIT_COMMITTER_DATE": step.date}
            update = (
                "update-ref",
                "--create-reflog",
                "-m",
                step.message or "-",
                branch.ref,
                step.commit,
                current or "",
            )
            git(common, *update, env={key: value for key, value in who.items() if value})
            current = step.commit
        present = _config(common, branch.name) if branch.config else []
        for key, value in branch.config:
            if (key, value) not in present:
                git(common, "config", "--local", "--add", "--", key, value)


def drop_if_unfinished(common: str, branch: Branch) -> None:
    """Take back a `recreate` that stopped part-way through the log, where it would look like someone's other work."""
    current = tip(common, branch.ref)
    if current != branch.head and (steps := reflog.read(common, [branch.ref]).get(branch.ref)):
        ours = {(line.commit, line.date) for line in branch.log}
        if current and all((step.commit, step.date) in ours for step in steps):
            drop(common, Branch(branch.name, current, [], []))
