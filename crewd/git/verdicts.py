"""Each worktree's merge state: the proof, read in the light of reflogs and upstreams, and cached."""

import os
import threading
import time
from collections.abc import Collection, Sequence

from msgspec import Struct, structs

from crewd.git import base as bases
from crewd.git import proof, reflog
from crewd.git.base import Base
from crewd.git.content import Contents
from crewd.git.history import History
from crewd.git.proof import Finding
from crewd.git.reader import Reader, reading
from crewd.messages.errors import CrewdError
from crewd.model import Merge, Repo, Worktree

_FRESH_FOR = 3600


def unlanded(repo: Repo, configured_base: str, tips: set[str], since: float) -> set[str]:
    """Those of `tips` that have not landed, for a step that cannot be undone.

    Raises when one has landed only on a remote that nobody has heard from lately, and after `since`.
    """
    with reading(repo) as reader:
        base = bases.find(repo, reader, configured_base)

        def missing_from(commits: Collection[str], tips: set[str]) -> set[str]:
            found = proof.prove(History(repo), Contents(reader), commits, tips) if commits else {}
            return {tip for tip in tips if tip not in found or found[tip].merge.state != "merged"}

        confirmed = bases.confirmed_since(repo, reader, base, max(since, time.time() - _FRESH_FOR))
        missing = missing_from(confirmed, tips)
        if confirmed != set(base.commits) and missing_from(base.commits, missing) != missing:
            raise CrewdError(f"it waits for a fetch to show that {base.label} still has its work")
        return missing


class _Subject(Struct, frozen=True):
    """All that a verdict depends on, apart from the base."""

    id: str
    head: str
    log: str
    upstream: str | None
    was_unmerged: bool


class Verdicts:
    def __init__(self, repo: Repo, *, online: bool = False) -> None:
        self._repo = repo
        self._online = online
        self._lock = threading.Lock()
        self._bases: tuple[str, ...] = ()
        self._known: dict[str, tuple[_Subject, Finding]] = {}

    def of(
        self,
        reader: Reader,
        base: Base,
        worktrees: Sequence[Worktree],
        once_unmerged: Collection[str] = (),
        once_empty: Collection[str] = (),
    ) -> dict[str, Merge]:
        """By worktree id. `once_unmerged` has the ids that an earlier look found unmerged at this very head."""
        result = {worktree.id: Merge("unknown", detail="it has no commit") for worktree in worktrees}
        if not base.tips:
            return dict.fromkeys(result, Merge("unknown", detail=f"there is no branch {base.label}; set base"))
        subjects = [
            _subject(reader, base, tree, tree.head, tree.id in once_unmerged) for tree in worktrees if tree.head
        ]
        with self._lock:
            self._follow(base.commits)
            pending = [item for item in subjects if item.id not in self._known or self._known[item.id][0] != item]
            self._settle(reader, base, pending)
            return result | {item.id: self._known[item.id][1].merge for item in subjects}

    def keep_only(self, ids: Collection[str]) -> None:
        """Drop other worktrees' verdicts, and every `unknown`, which deserves another try."""
        with self._lock:
            known = self._known.items()
            self._known = {id: pair for id, pair in known if id in ids and pair[1].merge.state != "unknown"}

    def _follow(self, bases: tuple[str, ...]) -> None:
        """Keep the verdicts that the base's move cannot have changed."""
        before, self._bases = self._bases, bases
        if before == bases or not self._known:
            return
        known, self._known = self._known, {}
        history = History(self._repo)
        try:
            if history.commits(before, bases):  # rewound: a witness may be gone
                return
            arrived = history.commits(bases, before)
            rows = [[commit, *parents[:1]] for commit, (_, parents) in arrived.items()]
            # By name alone, since a file may land in a folder that has moved.
            names = {os.path.basename(path) for changes in history.changes(rows) for path in changes}
        except CrewdError:
            return
        for id, (subject, finding) in known.items():
            untouched = finding.paths is not None and names.isdisjoint(map(os.path.basename, finding.paths))
            if finding.merge.state == "merged" or (untouched and finding.own.isdisjoint(arrived)):
                self._known[id] = subject, finding

    def _settle(self, reader: Reader, base: Base, subjects: list[_Subject]) -> None:
        if not subjects:
            return
        try:
            findings = self._judge(reader, base, subjects)
        except CrewdError as error:
            if len(subjects) > 1:  # one broken branch must not cloud the rest
                self._settle(reader, base, subjects[::2])
                self._settle(reader, base, subjects[1::2])
                return
            findings = [Finding(Merge("unknown", detail=str(error)))]
        self._known |= {item.id: (item, finding) for item, finding in zip(subjects, findings, strict=True)}

    def _judge(self, reader: Reader, base: Base, subjects: list[_Subject]) -> list[Finding]:
        history, contents = History(self._repo, online=self._online), Contents(reader)
        found = proof.prove(history, contents, base.commits, {item.head for item in subjects})
        ancestors = [item.log for item in subjects if not found[item.head].own]
        logs = reflog.read(self._repo.common, [*ancestors, *base.tips]) if ancestors else {}
        once_base = {line.commit for ref in base.tips for line in logs.get(ref, [])}
        seconds = [_second_opinion(item, found[item.head], logs.get(item.log, [])) for item in subjects]
        found |= proof.prove(history, contents, base.commits, set(filter(None, seconds)) - found.keys())
        return [
            _weigh(item, found[item.head], second, found.get(second or ""), item.head in once_base)
            for item, second in zip(subjects, seconds, strict=True)
        ]


def _subject(reader: Reader, base: Base, worktree: Worktree, head: str, was_unmerged: bool) -> _Subject:
    if worktree.branch is None:
        return _Subject(worktree.id, head, f"worktrees/{os.path.basename(worktree.admin)}/HEAD", None, was_unmerged)
    remote = reader.config.get(f"branch.{worktree.branch}.remote")
    name = reader.config.get(f"branch.{worktree.branch}.merge", "").removeprefix("refs/heads/")
    upstream = None
    if remote and remote != "." and name not in base.branches:
        upstream = reader.resolve(f"refs/remotes/{remote}/{name}")
    return _Subject(worktree.id, head, f"refs/heads/{worktree.branch}", upstream, was_unmerged)


def _second_opinion(subject: _Subject, finding: Finding, log: list[reflog.Line]) -> str | None:
    """Another commit whose fate decides this worktree's."""
    if finding.own:
        return None if finding.merge.state == "merged" else finding.stand_in or subject.upstream
    for line, earlier in zip(log, [*log[1:], None], strict=False):
        if line.made_here:
            return line.commit
        moved = earlier is None or earlier.commit != line.commit
        if line.message.startswith("branch: ") or (line.message.startswith("checkout: ") and moved):
            break  # what came before belongs to an earlier use of the name
    return None


def _weigh(
    subject: _Subject, first: Finding, second_tip: str | None, second: Finding | None, once_base: bool
) -> Finding:
    if second is None:
        # A fresh branch is an ancestor too. With no commit made on it, only the way it came in tells them apart.
        came_in = subject.was_unmerged or (first.merge.method == proof.MERGE_COMMIT and not once_base)
        return first if first.own or came_in else Finding(proof.EMPTY)
    if second.merge.state != "merged":
        merge = first.merge if first.own else proof.EMPTY
        return Finding(
            merge,
            first.own | second.own,
            None if first.paths is None or second.paths is None else first.paths | second.paths,
        )
    if not first.own or second_tip == first.stand_in:
        return second
    if subject.head in second.own:
        return Finding(structs.replace(second.merge, method="upstream", detail="its upstream holds it, and has landed"))
    return first
