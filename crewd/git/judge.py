"""From the proof to a worktree's verdict, in the light of its reflogs and its upstream."""

import os
from collections.abc import Collection

from msgspec import Struct, structs

from crewd.git import arrival, proof, reflog
from crewd.git.base import Base
from crewd.git.history import History, file_name
from crewd.git.inheritance import Inheritance, this_use
from crewd.git.proof import Finding
from crewd.git.reader import Reader
from crewd.model import Merge, Repo, Worktree

_MOST_WATCHED = 200


class Subject(Struct, frozen=True):
    """All that a verdict depends on, apart from the base."""

    head: str
    head_log: str
    log: str
    """Its branch, or else the same as `head_log`."""
    upstream: str | None
    was_unmerged: bool = False
    was_empty: bool = False


class Verdict(Struct, frozen=True):
    merge: Merge
    watched: frozenset[str] | None = frozenset()
    """The file names and commits whose arrival on the base can change it. None: any arrival can."""
    holder: tuple[str, str | None] | None = None
    """The ref whose commits it has inherited, and where that stood."""


def subject_of(
    reader: Reader, base: Base, worktree: Worktree, head: str, was_unmerged: bool, was_empty: bool
) -> Subject:
    head_log = f"worktrees/{os.path.basename(worktree.admin)}/HEAD"
    if worktree.branch is None:
        return Subject(head, head_log, head_log, None, was_unmerged, was_empty)
    remote = reader.config.get(f"branch.{worktree.branch}.remote")
    name = reader.config.get(f"branch.{worktree.branch}.merge", "").removeprefix("refs/heads/")
    upstream = None
    if remote and remote != "." and name not in base.branches:
        upstream = reader.resolve(f"refs/remotes/{remote}/{name}")
    return Subject(head, head_log, f"refs/heads/{worktree.branch}", upstream, was_unmerged, was_empty)


class Judge:
    def __init__(self, repo: Repo, reader: Reader, base: Base, online: bool) -> None:
        self._repo, self._reader, self._base, self._online = repo, reader, base, online
        self._inheritance = Inheritance(repo, reader)
        self._logs: dict[str, list[reflog.Line]] = {}

    def judge(self, subjects: list[Subject]) -> list[Verdict]:
        refs = {*self._base.tips, *(ref for item in subjects for ref in (item.log, item.head_log))}
        self._logs = reflog.recent(self._repo.common, list(refs))
        findings = self._find(subjects, self._base.commits)
        verdicts = {item: self._unless_inherited(item, findings[item]) for item in subjects}
        landings = {item: verdict.merge.commit for item, verdict in verdicts.items() if verdict.merge.commit}
        if local := {item: landings[item] for item in self._only_local(list(landings))}:
            times = arrival.times(self._repo, self._base, set(local.values()))
            for item, commit in local.items():
                verdicts[item] = Verdict(structs.replace(verdicts[item].merge, landed_locally_at=times[commit]), None)
        return [verdicts[item] for item in subjects]

    def _prove(self, bases: Collection[str], tips: set[str]) -> dict[str, Finding]:
        return proof.prove(History(self._repo, online=self._online), self._reader, bases, tips)

    def _find(self, subjects: list[Subject], bases: Collection[str]) -> dict[Subject, Finding]:
        found = self._prove(bases, {item.head for item in subjects})
        once_base = {line.commit for ref in self._base.tips for line in self._logs.get(ref, [])}
        seconds = [_second_opinion(item, found[item.head], self._logs.get(item.log, [])) for item in subjects]
        found |= self._prove(bases, set(filter(None, seconds)) - found.keys())
        return {
            item: _weigh(item, found[item.head], second, found.get(second or ""), item.head in once_base)
            for item, second in zip(subjects, seconds, strict=True)
        }

    def _only_local(self, merged: list[Subject]) -> list[Subject]:
        """Those whose landing no remote's base has."""
        published, local = self._base.published, set(self._base.local.values())
        if not (merged and published):
            return merged
        if local <= set(published) or not History(self._repo).commits(local, published):
            return []
        return [item for item, finding in self._find(merged, published).items() if finding.merge.state != "merged"]

    def _unless_inherited(self, subject: Subject, finding: Finding) -> Verdict:
        merge, watched = finding.merge, _watched(finding)
        logs = self._logs.get(subject.log, []), self._logs.get(subject.head_log, [])
        if merge.state not in ("merged", "unmerged"):
            return Verdict(merge, watched)
        if not self._inheritance.is_inherited(subject.log, subject.head, *logs, subject.was_empty):
            return Verdict(merge, watched)
        if merge.state == "merged":
            # Once it was the only branch with these commits and was pushed, they were its own to land.
            return Verdict(merge if subject.was_unmerged and subject.upstream else proof.EMPTY, watched)
        if ref := self._inheritance.holder(subject.log, subject.head):
            merge = Merge("empty", detail=f"it has only the commits of {ref.split('/', 2)[2]}")
            return Verdict(merge, watched, (ref, self._reader.resolve(ref)))
        return Verdict(merge, watched)


def _watched(finding: Finding) -> frozenset[str] | None:
    own = () if finding.merge.state == "merged" and not finding.paths else finding.own
    if finding.paths is None or len(finding.paths) + len(own) > _MOST_WATCHED:
        return None
    return frozenset((*map(file_name, finding.paths), *own))


def _second_opinion(subject: Subject, finding: Finding, log: list[reflog.Line]) -> str | None:
    """Another commit whose fate decides this worktree's."""
    if finding.own:
        return None if finding.merge.state == "merged" else finding.stand_in or subject.upstream
    return next((line.commit for line in this_use(log) if line.made_here), None)


def _weigh(
    subject: Subject, first: Finding, second_tip: str | None, second: Finding | None, once_base: bool
) -> Finding:
    if second is None:
        # A fresh branch is an ancestor too. With no commit made on it, only the way it came in tells them apart.
        came_in = subject.was_unmerged or (first.merge.method == proof.MERGE_COMMIT and not once_base)
        return first if first.own or came_in else Finding(proof.EMPTY)
    if second.merge.state != "merged":
        paths = None if first.paths is None or second.paths is None else first.paths | second.paths
        return Finding(first.merge if first.own else proof.EMPTY, first.own | second.own, paths)
    if not first.own or second_tip == first.stand_in:
        return second
    if subject.head in second.own:
        merge = structs.replace(second.merge, method="upstream", detail="its upstream holds it, and has landed")
        return structs.replace(second, merge=merge)
    return first
