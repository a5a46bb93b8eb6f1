"""The narrow view of history that the merge proof needs: the commit graph and each commit's changes.

Everything is asked for in batches, so that a repo's worktrees share a handful of git processes.
"""

import os
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from crewd.files import documents
from crewd.git.command import fields, git, lines
from crewd.model import Repo

Version = str | None
"""A file as `"<mode> <oid>"`, or None where there is none."""
Change = tuple[Version, Version]

_DIFF = ("diff-tree", "-r", "-z", "--raw", "--no-abbrev", "--ignore-submodules=none")
_BATCH = 250


class Commit(NamedTuple):
    time: int
    parents: list[str]


class History:
    def __init__(self, repo: Repo, *, online: bool = False) -> None:
        self._common = repo.common
        self._online = online
        self._renames: dict[tuple[str, str], dict[str, str]] = {}
        self.shallow = set((documents.read_bytes(f"{repo.common}/shallow", 10**8) or b"").decode().split())

    def _git(self, *args: str, stdin: str = "", ok: tuple[int, ...] = (0,)) -> str:
        return git(self._common, *args, stdin=stdin, ok=ok, online=self._online)

    def commits(self, tips: Iterable[str], excluded: Iterable[str]) -> dict[str, Commit]:
        """What `tips` reach and `excluded` do not, children before parents."""
        revisions = lines([*tips, *(f"^{commit}" for commit in excluded)])
        output = self._git("rev-list", "--date-order", "--timestamp", "--parents", "--stdin", stdin=revisions)
        return {row[1]: Commit(int(row[0]), row[2:]) for row in map(str.split, output.splitlines())}

    def floor(self, commits: set[str]) -> list[str]:
        """An ancestor of all `commits`, if they have one."""
        if len(commits) < 2:
            return list(commits)
        # Newest first, so that each step of the search walks only to its neighbour.
        ordered = self._git("rev-list", "--no-walk=sorted", "--stdin", stdin=lines(commits)).split()
        return self._git("merge-base", "--octopus", *ordered, ok=(0, 1)).split()

    def changes(self, rows: Sequence[Sequence[str]]) -> list[dict[str, Change]]:
        """For each row of a commit and what to compare it with: the paths that differ from all of those."""
        if len(rows) <= _BATCH:
            return self._changes(rows) if rows else []
        share = max(_BATCH, -(-len(rows) // (os.cpu_count() or 1)))
        with ThreadPoolExecutor() as pool:
            batches = pool.map(self._changes, (rows[at : at + share] for at in range(0, len(rows), share)))
            return [changes for batch in batches for changes in batch]

    def _changes(self, rows: Sequence[Sequence[str]]) -> list[dict[str, Change]]:
        options = ("--stdin", "--always", "--root", "--no-renames", "-c")
        tokens = iter(fields(self._git(*_DIFF, *options, stdin=lines(map(" ".join, rows)))))
        found: list[dict[str, Change]] = []
        for token in tokens:
            if token[0] != ":":
                found.append({})
                continue
            parts = token.lstrip(":").split(" ")
            sides = len(parts) // 2
            old, new = parts[0], parts[sides - 1]
            found[-1][next(tokens)] = (
                None if old == "000000" else f"{old} {parts[sides]}",
                None if new == "000000" else f"{new} {parts[-2]}",
            )
        assert len(found) == len(rows)
        return found

    def messages(self, commits: list[str]) -> dict[str, str]:
        output = self._git("log", "--no-walk", "--stdin", "-z", "--format=%H %B", stdin=lines(commits))
        return {commit: message for commit, _, message in (row.partition(" ") for row in fields(output))}

    def renames(self, old: str, new: str) -> dict[str, str]:
        if (old, new) not in self._renames:
            tokens = fields(self._git(*_DIFF, "-M", "-l5000", "--diff-filter=R", old, new))
            self._renames[old, new] = dict(zip(tokens[1::3], tokens[2::3], strict=True))
        return self._renames[old, new]
