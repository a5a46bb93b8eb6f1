"""Deleting a merged branch, which waits while unmerged work is stacked on it: `git rebase --onto` needs its name."""

import collections
import os
import threading
import time
from collections.abc import Sequence

from crewd.collect.trash import Entry
from crewd.files import folders
from crewd.git import ancestry, branches, registry, verdicts
from crewd.git.base import Base
from crewd.git.branches import Branch
from crewd.git.command import fields, git
from crewd.git.reader import reading
from crewd.git.view import View
from crewd.messages.errors import CrewdError
from crewd.model import Repo
from crewd.store import versioned

_NOTE = ".branch"
_QUICK_TO_CHECK = 200
"""Worktrees. With more, a check after every deletion would make a sweep quadratic, so it is left to `tidy`."""


class Stacks:
    """The repo's local work beyond the base, read once for all the removals of a sweep."""

    def __init__(self, repo: Repo, base: Base) -> None:
        self._repo, self._base, self.read_at = repo, base, time.time()
        layout = "--format=%(objectname) %(refname) %(upstream)"
        rows = [row.split(" ") for row in fields(git(repo.common, "for-each-ref", layout, "refs/heads"), "\n")]
        with reading(repo) as reader:
            heads = [registry.head_of(git_dir, reader) for git_dir in (repo.common, *registry.admins(repo))]
        self._tips = {commit for commit, _, _ in rows} | {head for branch, head in heads if head and not branch}
        self._graph = ancestry.beyond(repo.common, self._tips, base.commits)
        self._children: ancestry.Parents = {commit: [] for commit in self._graph}
        for commit, parents in self._graph.items():
            for parent in self._graph.keys() & parents:
                self._children[parent].append(commit)
        self._trackers: dict[str, set[str]] = collections.defaultdict(set)
        for commit, _, upstream in rows:
            self._trackers[upstream].add(commit)

    def has_work_on(self, branch: Branch) -> bool:
        history = ancestry.reach([branch.head], self._graph)
        own = history - ancestry.reach(history & self._tips - {branch.head}, self._graph)
        if history:
            stacked = (ancestry.reach(own, self._children) - history) & self._tips
        else:  # the base has its very commits, so only a branch that tracks it has any use for the name
            stacked = self._trackers[branch.ref] & self._graph.keys()
        return bool(stacked and verdicts.unlanded(self._repo, self._base.configured, stacked))


_latest: dict[Repo, Stacks] = {}
_reading = threading.Lock()


def as_of(view: View, moment: float) -> Stacks:
    with _reading:
        if view.repo not in _latest or not moment < _latest[view.repo].read_at <= time.time():
            _latest[view.repo] = Stacks(view.repo, view.base)
        return _latest[view.repo]


def delete_now(repo: Repo, branch: Branch) -> bool:
    """False if a checkout has just moved to it, so that it stays."""
    branches.drop(repo.common, branch)
    others = registry.admins(repo)
    if branch.name in branches.in_use(repo.common, others if len(others) <= _QUICK_TO_CHECK else []):
        branches.recreate(repo.common, branch)
        return False
    return True


def delete_later(entry: Entry) -> None:
    """The note outlives the entry."""
    assert entry.branch
    versioned.write(entry.admin + _NOTE, entry.branch)


def forget(entry: Entry) -> None:
    """Its worktree is back, so its branch is no longer due to go."""
    folders.delete(entry.admin + _NOTE)


def _is_still_merged(repo: Repo, base: Base, branch: Branch, *, can_be_undone: bool) -> bool:
    try:
        return not verdicts.unlanded(repo, base.configured, {branch.head}, None if can_be_undone else 0)
    except CrewdError:  # it waits for a fetch
        return False


def tidy(repo: Repo, base: Base, just_removed: Sequence[Entry]) -> None:
    """Delete the branches that nothing is stacked on any more. Put back any that a checkout was just moving to."""
    _latest.pop(repo, None)
    deleted = [entry.branch for entry in just_removed if entry.branch]
    if notes := [file for file in folders.children(f"{repo.common}/crewd-trash") if file.endswith(_NOTE)]:
        stacks, in_use = Stacks(repo, base), branches.in_use(repo.common, registry.admins(repo))
        for note in notes:
            branch = versioned.read(note, Branch)
            if branch and branches.tip(repo.common, branch.ref) == branch.head:
                if branch.name in in_use or stacks.has_work_on(branch):
                    continue
                if not _is_still_merged(repo, base, branch, can_be_undone=os.path.exists(note[: -len(_NOTE)])):
                    continue
                branches.drop(repo.common, branch)
                deleted.append(branch)
            os.unlink(note)
    in_use = branches.in_use(repo.common, registry.admins(repo)) if deleted else set()
    for branch in deleted:
        if branch.name in in_use and not branches.tip(repo.common, branch.ref):
            branches.recreate(repo.common, branch)
