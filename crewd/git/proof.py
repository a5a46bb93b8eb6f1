"""Proving by content that commits have landed on the base. `docs/merge-proof.md` explains the method."""

import collections
import os
from collections.abc import Iterable

from msgspec import Struct

from crewd import text
from crewd.errors import GitError
from crewd.git import witness
from crewd.git.content import Contents
from crewd.git.history import Change, Commit, History, Version
from crewd.git.witness import Touch
from crewd.model import Merge

MAX_OWN_COMMITS = 5000
FAST_FORWARD, MERGE_COMMIT = "fast-forward", "merge"
_NOTHING = Merge("empty", detail="it has no commits of its own")


class Finding(Struct, frozen=True):
    merge: Merge
    own: frozenset[str] = frozenset()
    """Its commits that the base lacks. None at all means that the tip is an ancestor of the base."""
    paths: frozenset[str] = frozenset()
    """Only a base commit that touches one of these, or is one of `own`, can change an unmerged verdict."""
    stand_in: str | None = None
    """For a tip that only merged the base in and now equals it: the last real commit, which decides."""


def prove(history: History, contents: Contents, bases: Iterable[str], tips: set[str]) -> dict[str, Finding]:
    return _Proof(history, contents, list(bases), tips).findings() if tips else {}


class _Proof:
    """One look at the base, shared by all the tips."""

    def __init__(self, history: History, contents: Contents, bases: list[str], tips: set[str]) -> None:
        self._history, self._contents, self._tips = history, contents, tips
        self._commits = history.commits(tips, bases)
        # A shallow clone's cut-off commit came from the remote, and stands in for the fork point that it hides.
        cut = {commit for commit in history.shallow - tips if self._commits.pop(commit, None)}
        self._order = {commit: place for place, commit in enumerate(self._commits)}
        self._own: dict[str, list[str]] = {}
        self._forks: dict[str, list[str]] = {}
        for tip in tips & self._commits.keys():
            self._own[tip], self._forks[tip] = self._descend(tip)
        anchors = {fork for forks in self._forks.values() for fork in forks} | (tips - self._commits.keys())
        self._floor = history.floor(anchors) if not cut else []
        self._graph = history.commits(bases, self._floor) if anchors else {}
        self._stand_by = self._floor or sorted(anchors)[:1]
        self._ids = list(self._graph)
        self._map_base(bases, anchors)

    def _descend(self, tip: str) -> tuple[list[str], list[str]]:
        """The tip's own commits, oldest first, and the base commits that they grow from."""
        seen, pending = {tip}, [tip]
        while pending:
            fresh = set(self._commits[pending.pop()].parents) - seen
            seen |= fresh
            pending += fresh & self._commits.keys()
        own = seen & self._commits.keys()
        return sorted(own, key=self._order.__getitem__, reverse=True), sorted(seen - own)

    def _map_base(self, bases: list[str], anchors: set[str]) -> None:
        self._mainline: set[str] = set()
        for commit in bases:
            while commit not in self._mainline:
                self._mainline.add(commit)
                commit = (self._graph.get(commit, Commit(0, [])).parents or [commit])[0]
        # One bit an anchor, set on all its ancestors: every ancestry question in a single pass.
        self._bit = {anchor: 1 << number for number, anchor in enumerate(anchors)}
        self._below = dict(self._bit)
        self._merged_by: dict[str, int] = {}
        for age, (commit, (_, parents)) in enumerate(self._graph.items()):
            bits = self._below.setdefault(commit, 0)
            landing = age if commit in self._mainline else self._merged_by[commit]
            for parent in parents:
                self._below[parent] = self._below.get(parent, 0) | bits
                self._merged_by[parent] = max(landing, self._merged_by.get(parent, 0))
        for tip, forks in self._forks.items():
            bits = sum(self._bit[fork] for fork in forks)
            self._forks[tip] = [fork for fork in forks if not self._below[fork] & bits & ~self._bit[fork]]

    def findings(self) -> dict[str, Finding]:
        found = {tip: self._ancestor(tip) for tip in self._tips - self._own.keys()}
        for tip, own in self._own.items():
            if len(own) > MAX_OWN_COMMITS or not self._forks[tip]:
                why = f"it has over {MAX_OWN_COMMITS} commits" if self._forks[tip] else "it shares no history"
                doubt = self._forks[tip] or self._history.shallow
                found[tip] = Finding(Merge("unknown" if doubt else "unmerged", detail=why), frozenset(own))
        pairs = [(tip, fork) for tip in self._own.keys() - found.keys() for fork in self._forks[tip]]
        own_commits = list({commit for tip, _ in pairs for commit in self._own[tip]})
        diffs = self._history.changes([*pairs, *([c, *self._commits[c].parents] for c in own_commits)])
        self._steps = dict(zip(own_commits, diffs[len(pairs) :], strict=True))
        self._index_base({fork for _, fork in pairs})
        for (tip, fork), net in zip(pairs, diffs, strict=False):
            if tip not in found or found[tip].merge.state != "merged":
                try:
                    found[tip] = self._by_content(tip, fork, net)
                except GitError as error:
                    found[tip] = Finding(Merge("unknown", detail=str(error)), frozenset(self._own[tip]))
        return found

    def _ancestor(self, tip: str) -> Finding:
        if tip in self._mainline:
            return Finding(Merge("merged", FAST_FORWARD, tip, "its tip is on the base"))
        return Finding(Merge("merged", MERGE_COMMIT, self._ids[self._merged_by[tip]], "a merge brought its tip in"))

    def _index_base(self, forks: set[str]) -> None:
        """What each base commit after any of `forks` did to each path."""
        every = sum(self._bit[fork] for fork in forks)
        ages = [age for age, commit in enumerate(self._ids) if self._below[commit] & every != every]
        rows = [[self._ids[age], *self._compared_with(age)] for age in ages]
        self._changed = dict(zip(ages, self._history.changes(rows), strict=True))
        self._touched: dict[str, list[int]] = collections.defaultdict(list)
        for age, changes in self._changed.items():
            for path in changes:
                self._touched[path].append(age)

    def _compared_with(self, age: int) -> list[str]:
        commit = self._ids[age]
        return self._stand_by if commit in self._history.shallow else self._graph[commit].parents[:1]

    def _ages(self, path: str, fork: str) -> list[int]:
        bit = self._bit[fork]
        return [age for age in self._touched.get(path, ()) if not self._below[self._ids[age]] & bit]

    def _by_content(self, tip: str, fork: str, net: dict[str, Change]) -> Finding:
        own = self._own[tip]
        if not net:
            return self._without_net_change(tip)
        versions: dict[str, list[Version]] = {path: [] for path in net}
        for commit in own:
            for path, (_, new) in self._steps[commit].items():
                versions.setdefault(path, []).append(new)
        ages = {path: self._ages(path, fork) for path in versions}
        overlap = collections.Counter(age for path in net for age in ages[path])
        fit = {age: shared / (len(net) + len(self._changed[age]) - shared) for age, shared in overlap.items()}
        watched = set(versions)
        witnesses: set[int] = set()
        # The least-touched paths first: they are the quickest to show that a branch has not landed.
        for path in sorted(versions, key=lambda path: (path not in net, len(ages[path]), path)):
            if not ages[path] and path not in net:
                continue
            start, final = net.get(path) or self._unchanged(path, own)
            steps = [*versions[path], final]
            ranked = sorted(ages[path], key=lambda age: (-fit.get(age, 0), -age))
            touches = [Touch(age, *self._changed[age][path]) for age in ranked]
            if final is None:
                touches = [touch for touch in touches if not self._only_moved(path, touch, net)]
            landed = witness.trace(self._contents, start, steps, touches)
            if landed is None and path in net:
                landed = self._through_renames(tip, fork, path, start, steps, net, watched)
            if landed is None:
                detail = f"{text.count(len(own), 'commit')}; its change to {path} is not on the base"
                return Finding(Merge("unmerged", detail=detail), frozenset(own), frozenset(watched))
            witnesses.update(landed)
        return Finding(self._landed(own, net, witnesses), frozenset(own))

    def _unchanged(self, path: str, own: list[str]) -> Change:
        """Both ends of a file that the branch changed and changed back."""
        last = next(self._steps[commit][path][1] for commit in reversed(own) if path in self._steps[commit])
        first = next(self._steps[commit][path][0] for commit in own if path in self._steps[commit])
        # Otherwise a merge of the base set it aside, and the branch has nothing left to land.
        return (first, first) if first == last else (last, last)

    def _landed(self, own: list[str], net: dict[str, Change], witnesses: set[int]) -> Merge:
        last = min(witnesses)
        stepwise = len(own) > 1 and self._changed[last] == self._steps[own[-1]] != net
        method = "rebase" if len(witnesses) > 1 or stepwise else "squash"
        return Merge(
            "merged", method, self._ids[last], f"its changes to {text.count(len(net), 'file')} are on the base"
        )

    def _without_net_change(self, tip: str) -> Finding:
        commit, own = tip, frozenset(self._own[tip])
        while len(parents := self._commits[commit].parents) > 1:
            inward = [parent for parent in parents if parent in own]
            if not inward:
                return Finding(_NOTHING, own)
            if len(inward) > 1:
                break
            commit = inward[0]
        merge = Merge("unmerged", detail="its commits add up to no change, so content cannot show that they landed")
        return Finding(merge, own, stand_in=commit if commit != tip else None)

    def _moved_to(self, path: str, age: int) -> str | None:
        """Where the base commit renamed `path` to."""
        changes, parents = self._changed[age], self._compared_with(age)
        if changes[path][1] is not None or not parents or all(old for old, _ in changes.values()):
            return None
        return self._history.renames(parents[0], self._ids[age]).get(path)

    def _only_moved(self, path: str, touch: Touch, net: dict[str, Change]) -> bool:
        """A file that the base renamed has not been deleted there."""
        added = {other for other, (old, _) in self._changed[touch.age].items() if old is None}
        return bool(added - net.keys()) and self._moved_to(path, touch.age) not in (None, *net)

    def _through_renames(
        self,
        tip: str,
        fork: str,
        path: str,
        start: Version,
        steps: list[Version],
        net: dict[str, Change],
        seen: set[str],
    ) -> list[int] | None:
        """Trace a file again, allowing for a rename on the branch or on the base."""
        names, touches, known_start = [path], [], start
        if start is None and not self._ages(path, fork):
            names += self._in_moved_folder(path, fork)
        elif start is None and any(new is None for _, new in net.values()):
            source = next((old for old, new in self._history.renames(fork, tip).items() if new == path), None)
            known_start = net[source][0] if source else None
        for name in names:
            for age in self._ages(name, fork):
                old, new = self._changed[age][name]
                if target := self._moved_to(name, age):
                    new = self._changed[age][target][1]
                    names += [target] * (target not in names)
                if old is not None or name == path or start is None:
                    touches.append(Touch(age, old, new))
        seen.update(names)
        if names == [path] and known_start == start:
            return None
        return witness.trace(self._contents, known_start, [s for s in steps if s or not steps[-1]], touches) or None

    def _in_moved_folder(self, path: str, fork: str) -> list[str]:
        """Where a new file would land if the base has moved the files beside it."""
        folder, name = os.path.split(path)
        if not hasattr(self, "_deleted"):
            self._deleted: dict[str, list[tuple[str, int]]] = collections.defaultdict(list)
            for age, changes in self._changed.items():
                for other, (_, new) in changes.items():
                    if new is None:
                        self._deleted[os.path.dirname(other)].append((other, age))
        bit = self._bit[fork]
        moves = [(old, age) for old, age in self._deleted.get(folder, ()) if not self._below[self._ids[age]] & bit]
        exact = {
            os.path.dirname(new)
            for old, age in moves
            for new, (before, _) in self._changed[age].items()
            if before is None and os.path.basename(new) == os.path.basename(old)
        }
        return [os.path.join(target, name) for target in sorted(exact)] if folder else []
