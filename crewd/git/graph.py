"""One look at the commit graph, shared by all the tips to be proven: where each forks, and what the base did since."""

import collections
import os
from collections.abc import Iterable

from crewd.git.history import Change, Diff, History, Version, file_name

_SHARED_COMMIT_BYTES = 80


class Graph:
    """A base commit is named by its age: its place in the base's history, 0 being the newest."""

    def __init__(self, history: History, bases: list[str], tips: set[str]) -> None:
        self._history = history
        self._bases = bases
        self.unlanded = history.commits(tips, bases)
        # A shallow clone's cut-off commit came from the remote, and stands in for the fork point that it hides.
        cut = [commit for commit in history.shallow - tips if self.unlanded.pop(commit, None)]
        self._order = {commit: place for place, commit in enumerate(self.unlanded)}
        self.own: dict[str, list[str]] = {}
        """Each tip's commits that the base lacks, oldest first. An ancestor of the base has no entry."""
        self.forks: dict[str, list[str]] = {}
        for tip in tips & self.unlanded.keys():
            self.own[tip], self.forks[tip] = self._descend(tip)
            history.spend(len(self.own[tip]) * _SHARED_COMMIT_BYTES)
        anchors = {fork for forks in self.forks.values() for fork in forks} | (tips - self.own.keys())
        floor = [] if cut else history.floor(anchors)
        self._hidden_parent = tuple(floor or cut[:1])
        self.base = history.commits(bases, floor) if anchors else {}
        self.ids = list(self.base)
        history.spend(len(self.base) * len(anchors) // 16)
        self.mainline = self._first_parents(bases)
        self._map(anchors)
        self.changes: dict[int, dict[str, Change]] = {}
        """What each base commit did to the paths that matter to some tip."""
        self.sizes: dict[int, int] = {}
        """How many paths each changed in all."""
        self._by_paths: dict[int, list[int]] = collections.defaultdict(list)
        self._may_rename: set[int] = set()
        self._folder_moves: dict[str, dict[int, set[str]]] = {}
        self._touched: dict[str, list[int]] = collections.defaultdict(list)

    def _descend(self, tip: str) -> tuple[list[str], list[str]]:
        seen, pending = {tip}, [tip]
        while pending:
            fresh = set(self.unlanded[pending.pop()].parents) - seen
            seen |= fresh
            pending += (commit for commit in fresh if commit in self.unlanded)
        own = {commit for commit in seen if commit in self.unlanded}
        return sorted(own, key=self._order.__getitem__, reverse=True), sorted(seen - own)

    def _first_parents(self, bases: list[str]) -> set[str]:
        line: set[str] = set()
        for commit in (pending := list(bases)):
            if commit not in line:
                line.add(commit)
                pending += self.base[commit].parents[:1] if commit in self.base else ()
        return line

    def _map(self, anchors: set[str]) -> None:
        # One bit an anchor, set on all its ancestors: every ancestry question in a single pass.
        self._bit = {anchor: 1 << number for number, anchor in enumerate(anchors)}
        self._below = dict(self._bit)
        self.merged_by: dict[str, int] = {}
        for age, (commit, (_, parents)) in enumerate(self.base.items()):
            bits = self._below.setdefault(commit, 0)
            landing = age if commit in self.mainline else self.merged_by[commit]
            for parent in parents:
                self._below[parent] = self._below[parent] | bits if parent in self._below else bits
                self.merged_by[parent] = max(landing, self.merged_by.get(parent, 0))
        for tip, forks in self.forks.items():
            bits = sum(self._bit[fork] for fork in forks)
            self.forks[tip] = [fork for fork in forks if not self._below[fork] & bits & ~self._bit[fork]]

    def index(self, forks: set[str], paths: set[str]) -> None:
        """Read what each base commit after any of `forks` did to `paths`, and to what they may have moved to."""
        every = sum(self._bit[fork] for fork in forks)
        # Oldest first, so that a file's new name is known before the commits that use it.
        ages = [age for age in reversed(range(len(self.ids))) if self._below[self.ids[age]] & every != every]
        followed, names, folders = set(paths), set(map(file_name, paths)), set(map(os.path.dirname, paths))
        diffs = self._history.diffs([(self.ids[age], *self._parent(age)) for age in ages], names)
        for age, diff in zip(ages, diffs, strict=True):
            self.sizes[age] = diff.size
            if (deleted := diff.deleted()) and ((added := diff.added()) or diff.size > len(diff.raw)):
                self._may_rename.add(age)
                self._note_folder_moves(age, diff, [path for path in deleted if os.path.dirname(path) in folders])
                if not followed.isdisjoint(deleted):
                    followed.update(added)
                    names.update(map(file_name, added))
            if kept := [path for path in diff.raw if path.rpartition("/")[2] in names]:
                self.changes[age] = self._history.keep(diff, kept)
                if len(kept) == diff.size:
                    self._by_paths[hash(frozenset(kept))].append(age)
                for path in self.changes[age]:
                    self._touched[path].append(age)

    def _note_folder_moves(self, age: int, diff: Diff, deleted: list[str]) -> None:
        gone = {(file_name(path), diff.change(path)[0]): path for path in deleted}
        for path in diff.added() if gone else ():
            if source := gone.get((file_name(path), diff.change(path)[1])):
                moves = self._folder_moves.setdefault(os.path.dirname(source), {})
                moves.setdefault(age, set()).add(os.path.dirname(path))

    def _parent(self, age: int) -> tuple[str, ...]:
        commit = self.ids[age]
        return self._hidden_parent if commit in self._history.shallow else self.base[commit].parents[:1]

    def ends(self) -> list[str]:
        """The base's tips, but for those that merely lag behind another."""
        parents = {parent for commit in self.base.values() for parent in commit.parents if parent in self._bases}
        return [commit for commit in self._bases if commit in self.base and commit not in parents]

    def since(self, fork: str, ages: Iterable[int]) -> list[int]:
        bit = self._bit[fork]
        return [age for age in ages if not self._below[self.ids[age]] & bit]

    def touching(self, path: str, fork: str) -> list[int]:
        return self.since(fork, reversed(self._touched.get(path, ())))

    def touching_only(self, paths: Iterable[str], fork: str) -> list[int]:
        """The commits that changed these paths and no others, oldest first."""
        wanted = frozenset(paths)
        return [
            age for age in self.since(fork, self._by_paths.get(hash(wanted), ())) if wanted == set(self.changes[age])
        ]

    def busyness(self, path: str) -> int:
        return len(self._touched.get(path, ()))

    def versions(self, path: str) -> list[Version]:
        return [self.changes[age][path][1] for age in self._touched.get(path, ())]

    def time(self, age: int) -> int:
        return self.base[self.ids[age]].time

    def renamed(self, path: str, age: int) -> str | None:
        """Where the base commit moved `path` to."""
        changes, parent = self.changes[age], self._parent(age)
        if changes[path][1] is not None or not parent or age not in self._may_rename:
            return None
        return self._history.renames(parent[0], self.ids[age]).get(path)

    def folder_moves(self, folder: str, fork: str) -> list[str]:
        """Where the base has moved files of `folder` to, under their own names."""
        moves = self._folder_moves.get(folder, {})
        return sorted({target for age in self.since(fork, moves) for target in moves[age]})
