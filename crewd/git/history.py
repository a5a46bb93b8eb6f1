"""The narrow view of history that the merge proof needs: the commit graph and each commit's changes.

Everything is asked for in batches, so that a repo's worktrees share a handful of git processes. Whatever is kept
counts against a budget, so that no history can exhaust the daemon's memory.
"""

import sys
from collections.abc import Container, Iterable, Iterator, Sequence
from typing import NamedTuple

from crewd.files import documents
from crewd.git import command
from crewd.git.command import lines
from crewd.messages.errors import GitError
from crewd.model import Repo

Version = str | None
"""A file as `"<mode> <oid>"`, or None where there is none."""
Change = tuple[Version, Version]

LARGEST_TEXT = 8_000_000
_BUDGET = 80_000_000
# Measured, with the graph's own tables counted in.
_COMMIT_BYTES, _CHANGE_BYTES = 850, 450
_WHOLE_DIFF = 20_000
_DIFF = ("diff-tree", "-r", "-z", "--raw", "--no-abbrev", "--ignore-submodules=none")
_CACHE_SIZES = ("core.packedGitWindowSize=8m", "core.packedGitLimit=48m", "core.deltaBaseCacheLimit=32m")
_SMALL_CACHES = [part for size in _CACHE_SIZES for part in ("-c", size)]


class TooLargeError(GitError):
    def __init__(self) -> None:
        super().__init__("it differs from the base by too many commits, files or lines to prove")


class Commit(NamedTuple):
    time: int
    parents: tuple[str, ...]


class Diff:
    """One commit's changes. `raw` has git's row for each path, since most are never looked at."""

    def __init__(self) -> None:
        self.raw: dict[str, str] = {}
        self.size = 0
        """How many paths differ. A huge commit has only some of them in `raw`."""

    def added(self) -> list[str]:
        return [path for path, row in self.raw.items() if row[-1] == "A"]

    def deleted(self) -> list[str]:
        return [path for path, row in self.raw.items() if row[-1] == "D"]

    def change(self, path: str) -> Change:
        parts = self.raw[path].lstrip(":").split(" ")
        sides = len(parts) // 2
        old, new = parts[0], parts[sides - 1]
        return None if old == "000000" else f"{old} {parts[sides]}", None if new == "000000" else f"{new} {parts[-2]}"


def file_name(path: str) -> str:
    return path.rpartition("/")[2]


class History:
    def __init__(self, repo: Repo, *, online: bool = False) -> None:
        self._common = repo.common
        self._online = online
        self.left = _BUDGET
        """Bytes of memory that may still be used."""
        self._renames: dict[tuple[str, str], dict[str, str]] = {}
        self._versions: dict[tuple[str, str], Version] = {}
        self.shallow = set((documents.read_bytes(f"{repo.common}/shallow", 10**8) or b"").decode().split())

    def _git(self, *args: str, stdin: str = "", end: str = "\n", ok: tuple[int, ...] = (0,)) -> Iterator[str]:
        return command.records(self._common, *_SMALL_CACHES, *args, stdin=stdin, end=end, ok=ok, online=self._online)

    def spend(self, size: int) -> None:
        self.left -= size
        if self.left < 0:
            raise TooLargeError

    def commits(self, tips: Iterable[str], excluded: Iterable[str]) -> dict[str, Commit]:
        """What `tips` reach and `excluded` do not, children before parents."""
        revisions = lines([*tips, *(f"^{commit}" for commit in excluded)])
        most = f"--max-count={self.left // _COMMIT_BYTES + 1}"
        # Sorted here: to sort, git would first load every commit, however many there are.
        found = {}
        for row in self._git("rev-list", most, "--timestamp", "--parents", "--stdin", stdin=revisions):
            time, commit, *parents = row.split()
            found[sys.intern(commit)] = Commit(int(time), tuple(map(sys.intern, parents)))
        self.spend(len(found) * _COMMIT_BYTES)
        return _children_first(found)

    def floor(self, commits: set[str]) -> list[str]:
        """An ancestor of all `commits`, if they have one."""
        if len(commits) < 2:
            return list(commits)
        # Newest first, so that each step of the search walks only to its neighbour.
        ordered = list(self._git("rev-list", "--no-walk=sorted", "--stdin", stdin=lines(commits)))
        return list(self._git("merge-base", "--octopus", *ordered, ok=(0, 1)))

    def diffs(self, rows: Sequence[Sequence[str]], names: Container[str] | None = None) -> Iterator[Diff]:
        """For each row of a commit and what to compare it with: the paths that differ from all of those.

        Of a huge commit, only files with one of `names` are sure to be there.
        """
        if not rows:
            return
        options = ("--stdin", "--always", "--root", "--no-renames", "-c")
        tokens = self._git(*_DIFF, *options, stdin=lines(map(" ".join, rows)), end="\0")
        diff = Diff()
        next(tokens)  # each diff begins with its commit's id
        for token in tokens:
            if token[0] != ":":
                yield diff
                diff = Diff()
                continue
            path = next(tokens)
            diff.size += 1
            if diff.size <= _WHOLE_DIFF:
                diff.raw[path] = token
            elif names is None or file_name(path) in names:
                diff.raw[path] = token
                if len(diff.raw) * _CHANGE_BYTES * 2 > self.left:
                    raise TooLargeError
        yield diff

    def keep(self, diff: Diff, paths: Iterable[str]) -> dict[str, Change]:
        kept = {sys.intern(path): diff.change(path) for path in paths}
        self.spend(len(kept) * _CHANGE_BYTES + sum(map(len, kept)))
        return kept

    def changes(self, rows: Sequence[Sequence[str]]) -> list[dict[str, Change]]:
        return [self.keep(diff, diff.raw) for diff in self.diffs(rows)]

    def versions(self, commit: str, paths: Sequence[str]) -> list[Version]:
        unknown = [path for path in paths if (commit, path) not in self._versions]
        for at in range(0, len(unknown), 200):
            batch = unknown[at : at + 200]
            self._versions |= {(commit, path): None for path in batch}
            for row in self._git("--literal-pathspecs", "ls-tree", "-z", commit, "--", *batch, end="\0"):
                entry, _, path = row.partition("\t")
                mode, kind, oid = entry.split()
                self._versions[commit, path] = None if kind == "tree" else f"{mode} {oid}"
        return [self._versions[commit, path] for path in paths]

    def messages(self, commits: list[str]) -> Iterator[tuple[str, str]]:
        for row in self._git("log", "--no-walk", "--stdin", "-z", "--format=%H %B", stdin=lines(commits), end="\0"):
            commit, _, message = row.partition(" ")
            yield commit, message

    def renames(self, old: str, new: str) -> dict[str, str]:
        if (old, new) not in self._renames:
            # To weigh how alike two files are, git reads both whole.
            likeness = "-M100%" if self._adds_or_deletes_a_large_file(old, new) else "-M"
            tokens = self._git(*_DIFF, likeness, "-l5000", "--diff-filter=R", old, new, end="\0")
            found = self._renames[old, new] = {}
            for _, source, target in zip(tokens, tokens, tokens, strict=False):
                self.spend(_CHANGE_BYTES)
                found[source] = target
        return self._renames[old, new]

    def _adds_or_deletes_a_large_file(self, old: str, new: str) -> bool:
        [diff] = self.diffs([[new, old]], names=())
        versions = (version for path in diff.added() + diff.deleted() for version in diff.change(path) if version)
        blobs = lines(version.split()[1] for version in versions if version.startswith("100"))
        sizes = self._git("cat-file", "--batch-check=%(objectsize)", stdin=blobs)
        return diff.size > len(diff.raw) or any(size.isdigit() and int(size) > LARGEST_TEXT for size in sizes)


def _children_first(commits: dict[str, Commit]) -> dict[str, Commit]:
    """Keep git's order, which is by date, except where a wrong clock put a parent ahead of its child."""
    children: dict[str, int] = {}
    for _, parents in commits.values():
        for parent in parents:
            children[parent] = children.get(parent, 0) + 1
    ordered, passed_over = {}, set()
    for first in commits:
        passed_over.add(first)
        ready = [] if children.get(first) else [first]
        while ready:
            commit = ready.pop()
            passed_over.remove(commit)
            ordered[commit] = commits[commit]
            for parent in commits[commit].parents:
                children[parent] -= 1
                if not children[parent] and parent in passed_over:
                    ready.append(parent)
    return ordered
