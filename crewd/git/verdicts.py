"""Each worktree's merge state: judged in batches, and kept until something that it rests on moves."""

import threading
import time
from collections.abc import Callable, Collection, Sequence
from typing import TypeVar

from msgspec import structs

from crewd.git import base as bases
from crewd.git import proof
from crewd.git.base import Base
from crewd.git.history import History, file_name
from crewd.git.judge import Judge, Subject, Verdict, subject_of
from crewd.git.reader import Reader, reading
from crewd.messages.errors import CrewdError
from crewd.model import Merge, Repo, Worktree

_Item = TypeVar("_Item")
_FRESH_FOR = 3600


class Verdicts:
    def __init__(self, repo: Repo, *, online: bool = False) -> None:
        self._repo = repo
        self._online = online
        self._lock = threading.Lock()
        self._bases: tuple[str, ...] = ()
        self._published: tuple[str, ...] = ()
        self._known: dict[str, tuple[Subject, Verdict]] = {}

    def of(
        self,
        reader: Reader,
        base: Base,
        worktrees: Sequence[Worktree],
        once_unmerged: Collection[str] = (),
        once_empty: Collection[str] = (),
    ) -> dict[str, Merge]:
        """By worktree id. `once_unmerged` and `once_empty` have the ids that an earlier look found so at this head."""
        result = {worktree.id: Merge("unknown", detail="it has no commit") for worktree in worktrees}
        if not base.tips:
            return dict.fromkeys(result, Merge("unknown", detail=f"there is no branch {base.label}; set base"))
        once_unmerged, once_empty = set(once_unmerged), set(once_empty)
        subjects = {
            tree.id: subject_of(reader, base, tree, tree.head, tree.id in once_unmerged, tree.id in once_empty)
            for tree in worktrees
            if tree.head
        }
        with self._lock:
            self._follow(base)
            pending = [id for id, subject in subjects.items() if not self._is_known(reader, id, subject)]

            def settle(ids: list[str]) -> None:
                verdicts = Judge(self._repo, reader, base, self._online).judge([subjects[id] for id in ids])
                self._known |= {id: (subjects[id], verdict) for id, verdict in zip(ids, verdicts, strict=True)}

            for id, error in _in_batches(pending, settle).items():
                self._known[id] = subjects[id], Verdict(Merge("unknown", detail=error))
            return result | {id: self._known[id][1].merge for id in subjects}

    def keep_only(self, ids: Collection[str]) -> None:
        """Drop other worktrees' verdicts, and every `unknown`, which deserves another try."""
        with self._lock:
            wanted, known = set(ids), self._known.items()
            self._known = {id: pair for id, pair in known if id in wanted and pair[1].merge.state != "unknown"}

    def _is_known(self, reader: Reader, id: str, subject: Subject) -> bool:
        if id not in self._known:
            return False
        before, verdict = self._known[id]
        # That the caller now remembers this very verdict is no news.
        if verdict.merge.state == "unmerged":
            before = structs.replace(before, was_unmerged=subject.was_unmerged)
        elif verdict.merge.state == "empty":
            before = structs.replace(before, was_empty=subject.was_empty)
        return before == subject and (not verdict.holder or reader.resolve(verdict.holder[0]) == verdict.holder[1])

    def _follow(self, base: Base) -> None:
        """Keep the verdicts that the base's move cannot have changed."""
        before, published = self._bases, self._published
        self._bases, self._published = base.commits, base.published
        if (before, published) == (base.commits, base.published) or not self._known:
            return
        known, self._known = self._known, {}
        watched = {name for _, verdict in known.values() for name in verdict.watched or ()}
        history = History(self._repo)
        try:
            # Rewound: a witness may be gone, or be left on the local base alone.
            if history.commits(before, base.commits) or history.commits(published, base.published):
                return
            arrived = history.commits(base.commits, before)
            touched = watched & arrived.keys()
            rows = [(commit, *parents[:1]) for commit, (_, parents) in arrived.items()]
            for diff in history.diffs(rows if watched else [], watched):
                # By name alone, since a file may land in a folder that has moved.
                touched |= watched.intersection(map(file_name, diff.raw))
        except CrewdError:
            return
        for id, (subject, verdict) in known.items():
            if verdict.watched is not None and touched.isdisjoint(verdict.watched):
                self._known[id] = subject, verdict


def unlanded(
    repo: Repo, configured_base: str, tips: set[str], since: float | None = None, objects: Repo | None = None
) -> set[str]:
    """Those of `tips` that have not landed, or that cannot be proven.

    `since` is for a step that cannot be undone. With it, this raises when a tip has landed only on a remote that
    nobody has heard from lately, and after that time. `objects` is where to read commits, if `repo` lacks some.
    """
    with reading(repo) as reader, reading(objects or repo) as blobs:
        base = bases.find(repo, reader, configured_base)

        def missing_from(commits: Collection[str], tips: set[str]) -> set[str]:
            missing = set(tips)

            def prove(batch: list[str]) -> None:
                found = proof.prove(History(objects or repo), blobs, commits, set(batch))
                missing.difference_update(tip for tip in batch if found[tip].merge.state == "merged")

            _in_batches(sorted(tips) if commits else [], prove)
            return missing

        if since is None:
            return missing_from(base.commits, tips)
        confirmed = bases.confirmed_since(repo, reader, base, max(since, time.time() - _FRESH_FOR))
        missing = missing_from(confirmed, tips)
        if confirmed != set(base.commits) and missing_from(base.commits, missing) != missing:
            raise CrewdError(f"it waits for a fetch to show that {base.label} still has its work")
        return missing


def _in_batches(items: list[_Item], work: Callable[[list[_Item]], None]) -> dict[_Item, str]:
    """All at once if that works, else by halves: one broken or huge branch must not cloud the rest. Returns errors."""
    if not items:
        return {}
    try:
        work(items)
        return {}
    except CrewdError as error:
        if len(items) == 1:
            return {items[0]: str(error)}
    return _in_batches(items[: len(items) // 2], work) | _in_batches(items[len(items) // 2 :], work)
