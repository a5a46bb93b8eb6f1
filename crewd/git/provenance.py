"""Whose commits are these? Names in a commit prove nothing; where it came from does."""

import fnmatch
from collections.abc import Iterable

from crewd.git import reflog
from crewd.git.base import Base
from crewd.git.command import fields, git, lines
from crewd.model import Repo


def foreign_commits(repo: Repo, base: Base, head: str, vouched: str = "") -> set[str]:
    """Commits under `head` that are neither on a branch of the repo's own remote nor made in this clone."""
    # With no remote-tracking refs (no remote, or a bare clone) the local base is all the history there is.
    trusted = [*(base.published if base.tracked else base.commits), *filter(None, [vouched])]
    if head in trusted or not _beyond(repo, head, trusted):
        return set()
    logs = reflog.read(repo.common)
    foreign = _beyond(repo, head, trusted + _remote_branches(repo, base, logs))
    for log in logs.values():
        for line, earlier in zip(log, [*log[1:], None], strict=True):
            if line.commit in foreign and line.made_here and not line.rebased_onto:
                foreign.discard(line.commit)
            elif line.rebased_onto and earlier and line.commit in foreign:
                # A branch's log has only the last of the commits that a rebase made.
                foreign -= _beyond(repo, line.commit, [line.rebased_onto, earlier.commit])
    return foreign


def _beyond(repo: Repo, head: str, others: Iterable[str]) -> set[str]:
    revisions = lines([head, *(f"^{commit}" for commit in others)])
    return set(git(repo.common, "rev-list", "--ignore-missing", "--stdin", stdin=revisions).split())


def _remote_branches(repo: Repo, base: Base, logs: dict[str, list[reflog.Line]]) -> list[str]:
    """Tips of the own remotes' real branches: people also fetch pull requests to beside them."""
    if not base.remotes:
        return []
    refspecs = fields(git(repo.common, "config", "-z", "--get-regexp", r"^remote\..*\.fetch$", ok=(0, 1)))
    pairs = [entry.partition("\n")[2].lstrip("+").partition(":") for entry in refspecs]
    not_branches = [target for source, _, target in pairs if not source.startswith("refs/heads/")]
    prefixes = [f"refs/remotes/{remote}/" for remote in base.remotes]
    listing = git(repo.common, "for-each-ref", "--format=%(objectname) %(refname)", *prefixes)
    return [
        commit
        for commit, _, ref in (row.partition(" ") for row in fields(listing, "\n"))
        if not any(fnmatch.fnmatchcase(ref, pattern) for pattern in not_branches)
        and not any(line.fetched_a_request for line in logs.get(ref, [])[:1])
    ]
