"""Proving by content that commits have landed on the base. `docs/merge-proof.md` explains the method."""

import collections
import contextlib
import os
import re
from collections.abc import Iterable

from msgspec import Struct, field

from crewd.git import witness
from crewd.git.content import Contents
from crewd.git.graph import Graph
from crewd.git.history import Change, History, TooLargeError, Version
from crewd.git.reader import Reader
from crewd.git.witness import Touch
from crewd.messages import text
from crewd.messages.errors import GitError
from crewd.model import Merge

MAX_OWN_COMMITS = 5000
MERGE_COMMIT = "merge"
_PICKS_END_WITHIN = 7 * 86400
EMPTY = Merge("empty", detail="it has no commits of its own")


class Finding(Struct, frozen=True):
    merge: Merge
    own: frozenset[str] = frozenset()
    """Its commits that the base lacks. None at all means that the tip is an ancestor of the base."""
    paths: frozenset[str] | None = frozenset()
    """Only a base commit that touches one of these (None: any), or is one of `own`, can change the verdict."""
    stand_in: str | None = None
    """For a tip that only merged the base in and now equals it: the last real commit, which decides."""


def prove(history: History, reader: Reader, bases: Iterable[str], tips: set[str]) -> dict[str, Finding]:
    if not tips:
        return {}
    contents = Contents(reader, history)
    graph = Graph(history, list(bases), tips)
    found = {tip: _ancestor(graph, tip) for tip in tips - graph.own.keys()}
    for tip, own in graph.own.items():
        if not graph.forks[tip]:
            merge = Merge("unknown" if history.shallow else "unmerged", detail="it shares no history with the base")
            found[tip] = Finding(merge, frozenset(own), None)
        elif len(own) > MAX_OWN_COMMITS:
            found[tip] = Finding(Merge("unknown", detail=f"it has over {MAX_OWN_COMMITS} commits"), frozenset(own))
    pairs = [(tip, fork) for tip in graph.own.keys() - found.keys() for fork in graph.forks[tip]]
    commits = list({commit for tip, _ in pairs for commit in graph.own[tip]})
    diffs = history.changes([*pairs, *([commit, *graph.unlanded[commit].parents] for commit in commits)])
    steps = dict(zip(commits, diffs[len(pairs) :], strict=True))
    graph.index({fork for _, fork in pairs}, {path for diff in diffs for path in diff})
    for (tip, fork), net in zip(pairs, diffs, strict=False):
        if tip not in found or found[tip].merge.state != "merged":
            branch = _Branch(history, contents, graph, tip, fork, net, [steps[commit] for commit in graph.own[tip]])
            try:
                found[tip] = branch.by_content() if net else branch.without_net_change()
            except TooLargeError:
                raise  # fewer tips at a time may fit
            except GitError as error:
                found[tip] = Finding(Merge("unknown", detail=str(error)), frozenset(graph.own[tip]))
    return found


def _ancestor(graph: Graph, tip: str) -> Finding:
    if tip in graph.mainline:
        return Finding(Merge("merged", "fast-forward", tip, "its tip is on the base"))
    return Finding(Merge("merged", MERGE_COMMIT, graph.ids[graph.merged_by[tip]], "a merge brought its tip in"))


def _letters(line: str) -> str:
    """A line without what forges add to a subject: bullets, markup and the request's number."""
    return re.sub(r"\([#!]\d+\)$|[\W_]", "", line).casefold()


class _Branch(Struct):
    history: History
    contents: Contents
    graph: Graph
    tip: str
    fork: str
    net: dict[str, Change]
    steps: list[dict[str, Change]]
    """What each of its own commits changed, oldest first."""
    watched: set[str] = set()
    witnesses: set[int] = set()
    overlap: collections.Counter[int] = field(default_factory=collections.Counter)
    """How many of its files each base commit touched."""

    def by_content(self) -> Finding:
        graph, net = self.graph, self.net
        edits: dict[str, list[Version]] = {path: [] for path in net}
        written = dict.fromkeys(net, graph.unlanded[self.tip].time)
        for commit, step in zip(graph.own[self.tip], self.steps, strict=True):
            for path, (_, new) in step.items():
                edits.setdefault(path, []).append(new)
                written[path] = graph.unlanded[commit].time
        self.watched.update(edits)
        squashes = graph.touching_only(net, self.fork)
        found: dict[str, list[int]] = {}
        # The least-touched paths first: they are the quickest to show that a branch has not landed.
        for path in sorted(edits, key=lambda path: (path not in net, graph.busyness(path), path)):
            if path not in net:
                landed = self._changed_back(path, edits[path], self._candidates(path))
            else:
                landed = self._landed(path, [*edits[path], net[path][1]], squashes)
            if landed is None:
                return self._unmerged(f"its change to {path} is not on the base")
            found[path] = landed
            self.witnesses.update(landed)
        early = [path for path in net if found[path] and graph.time(min(found[path])) < written[path]]
        for path in self._not_held(early, written):
            later = [
                age for age in self._candidates(path) if graph.time(age) >= written[path] or age in found[path][:-1]
            ]
            found[path] = self._changed(path, [*edits[path], net[path][1]], later) or []
            if not found[path] or graph.time(min(found[path])) < written[path]:
                return self._unmerged(f"the base had its change to {path} before it was written, but no longer has")
        self.witnesses = {age for landed in found.values() for age in landed}
        last = min(self.witnesses)
        is_last_step = self._is_only(last, self.steps[-1]) and self.steps[-1] != net
        stepwise = len(self.witnesses) > 1 or (is_last_step and graph.changes[last] == self.steps[-1])
        detail = f"its changes to {text.count(len(net), 'file')} are on the base"
        merge = Merge("merged", "rebase" if stepwise else "squash", graph.ids[last], detail)
        return self._finding(merge, frozenset(self.watched if early else ()))

    def _landed(self, path: str, versions: list[Version], squashes: list[int]) -> list[int] | None:
        """Two quick answers come first, or many branches of one busy file would each go through all its history."""
        old, new = self.net[path]
        has_no_detour = set(versions[versions.index(new) :]) == {new}
        if squashes and new and has_no_detour:
            with contextlib.suppress(GitError):  # a partial clone lacks a blob; another witness may need none
                landed = witness.trace(self.contents, old, versions, self._touches(path, squashes), self)
                if landed and len(landed) == 1:
                    return landed
        if self.contents.is_news(path, old, new, lambda: self.graph.versions(path)):
            return None
        return self._changed(path, versions, self._candidates(path))

    def _candidates(self, path: str) -> list[int]:
        """The base commits that touched `path`, those most like the branch first."""
        graph = self.graph
        if not self.overlap:
            self.overlap.update(age for path in self.net for age in graph.touching(path, self.fork))

        def fit(age: int) -> tuple[float, int]:
            shared = self.overlap[age]
            return shared / (len(self.net) + graph.sizes[age] - shared), age

        return sorted(graph.touching(path, self.fork), key=fit, reverse=True)

    def _not_held(self, paths: list[str], written: dict[str, int]) -> list[str]:
        """Of paths whose witness is older than the work: those that the base has since taken back.

        It must hold the change now, or have held it when the rest of the branch landed.
        """
        landing = min(self.witnesses)
        if not paths:
            return []
        moments = self.graph.ends()
        if self.graph.time(landing) >= max(written[path] for path in paths):
            moments.insert(0, self.graph.ids[landing])
        for commit in moments:
            versions = zip(paths, self.history.versions(commit, paths), strict=True)
            paths = [path for path, version in versions if not self.contents.holds(*self.net[path], version)]
        return paths

    def _is_only(self, age: int, changes: dict[str, Change]) -> bool:
        """Whether the base commit touched these paths and no others."""
        return self.graph.sizes[age] == len(changes) and self.graph.changes[age].keys() == changes.keys()

    def _unmerged(self, why: str) -> Finding:
        detail = f"{text.count(len(self.steps), 'commit')}; {why}"
        return self._finding(Merge("unmerged", detail=detail), frozenset(self.watched))

    def _finding(self, merge: Merge, paths: frozenset[str] | None, stand_in: str | None = None) -> Finding:
        return Finding(merge, frozenset(self.graph.own[self.tip]), paths, stand_in)

    def _touches(self, path: str, ages: Iterable[int]) -> list[Touch]:
        return [Touch(age, *self.graph.changes[age][path]) for age in ages]

    def _changed(self, path: str, versions: list[Version], ages: list[int]) -> list[int] | None:
        if versions[-1] is None:
            ages = [age for age in ages if not self._only_moved(path, age)]
        landed = witness.trace(self.contents, self.net[path][0], versions, self._touches(path, ages), self)
        return landed or self._through_renames(path, versions)

    def may_be_ours(self, touch: Touch, witnesses: list[int]) -> bool:
        landed_at = self.graph.time(min([*self.witnesses, *witnesses]))
        return self.graph.time(touch.age) <= max(landed_at, self.graph.unlanded[self.tip].time) + _PICKS_END_WITHIN

    def is_ours(self, touch: Touch, witnesses: list[int]) -> bool:
        """False when someone made the change anew, after the branch had dropped it and been merged."""
        graph, landing = self.graph, min([*self.witnesses, *witnesses])
        if touch.age >= landing or graph.time(touch.age) <= graph.unlanded[self.tip].time:
            return True
        tip_landed = self._quoting([graph.ids[landing]], [self.tip])
        return not tip_landed and bool(self._quoting([graph.ids[touch.age]], graph.own[self.tip]))

    def _changed_back(self, path: str, versions: list[Version], ages: list[int]) -> list[int] | None:
        """A file with no net change. If what the branch once did to it landed, the undoing has to land too."""
        landed = witness.trace(self.contents, versions[-1], versions, self._touches(path, ages), self)
        if landed is None:
            last = max(number for number, step in enumerate(self.steps) if path in step)
            if path in self.history.changes([[self.tip, self.graph.own[self.tip][last]]])[0]:
                return []  # not an undoing: a later merge took the base's version
        return landed

    def _quoting(self, candidates: list[str], commits: list[str]) -> list[str]:
        """The base commits whose message has a line that is the subject of one of `commits`."""
        own = [commit for commit in commits if len(self.graph.unlanded[commit].parents) == 1]
        if not (own and candidates):
            return []
        subjects = {_letters(message.partition("\n")[0][:1000]) for _, message in self.history.messages(own)} - {""}
        messages = self.history.messages(candidates)
        quoting = {commit for commit, message in messages if subjects.intersection(map(_letters, message.split("\n")))}
        return [commit for commit in candidates if commit in quoting]

    def _only_moved(self, path: str, age: int) -> bool:
        """A file that the base renamed has not been deleted there."""
        changes = self.graph.changes[age]
        if changes[path][1] is not None or self._is_only(age, self.net):
            return False
        return (target := self.graph.renamed(path, age)) is not None and target not in self.net

    def _through_renames(self, path: str, versions: list[Version]) -> list[int] | None:
        """Trace a file again, allowing for a rename on the branch or on the base."""
        graph, start, names = self.graph, self.net[path][0], [path]
        if start is None:
            folder, name = os.path.split(path)
            names += (os.path.join(target, name) for target in graph.folder_moves(folder, self.fork) if folder)
            if any(graph.touching(name, self.fork) for name in names) and any(
                new is None for _, new in self.net.values()
            ):
                sources = {new: old for old, new in self.history.renames(self.fork, self.tip).items()}
                start = self.net[sources[path]][0] if path in sources else None
        touches = []
        for name in names:
            for age, old, new in self._touches(name, graph.touching(name, self.fork)):
                if (target := graph.renamed(name, age)) and target in graph.changes[age]:
                    new = graph.changes[age][target][1]
                    if target not in names:
                        names.append(target)
                if old is not None or name == path or self.net[path][0] is None:  # else it is a rename's other half
                    touches.append(Touch(age, old, new))
        self.watched.update(names)
        if names == [path] and start == self.net[path][0]:
            return None
        return witness.trace(self.contents, start, versions, touches, self) or None

    def without_net_change(self) -> Finding:
        graph, commit = self.graph, self.tip
        while len(parents := graph.unlanded[commit].parents) > 1:
            inward = [parent for parent in parents if parent in graph.unlanded]
            if not inward:
                return self._finding(EMPTY, frozenset())
            if len(inward) > 1:
                break
            commit = inward[0]
        if landing := self._empty_squash():
            merge = Merge("merged", "squash", landing, "it changes nothing, and an empty commit on the base quotes it")
            return self._finding(merge, frozenset())
        merge = Merge("unmerged", detail="its commits add up to no change, so content cannot show that they landed")
        return self._finding(merge, None, commit if commit != self.tip else None)

    def _empty_squash(self) -> str | None:
        """With no content to go by, the witness is a later empty commit whose message has a subject of the branch's."""
        graph = self.graph
        empty = graph.since(self.fork, (age for age in reversed(graph.sizes) if not graph.sizes[age]))
        candidates = [graph.ids[age] for age in empty if graph.time(age) >= graph.unlanded[self.tip].time]
        return next(iter(self._quoting(candidates, graph.own[self.tip])), None)
