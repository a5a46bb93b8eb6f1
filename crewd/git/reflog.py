"""Reflogs, and what they say about where a commit was made."""

import contextlib
import os
import re

from msgspec import Struct

from crewd.git.command import fields, git, lines

_MADE = re.compile(
    r"(commit( \([\w-]+\))?|am|revert): |cherry-pick: (?!fast-forward$)"
    r"|(rebase|pull)\b.*?\((pick|reword|edit|squash|fixup|continue|merge)\): "
    r"|(merge|pull)\b.*: Merge made by "
)
_REBASED = re.compile(r"(?:rebase|pull)\b.*\(finish\): \S+ onto ([0-9a-f]+)$")
_REPLAYED = re.compile(r"(rebase|pull|merge)\b(?!.*Fast-forward$)|commit \(merge\): ")
_FETCHED_A_REQUEST = re.compile(r"(fetch|pull)\b.*[ +/](pull|merge-requests|pull-requests|changes)/[0-9*]")
_ROW = re.compile(r"^[0-9a-f]+ (?!0+ )([0-9a-f]+) (.*?) ?<(.*?)> ([0-9]+ [-+][0-9]+)\t?(.*)$", re.MULTILINE)
_RECENT_BYTES = 200_000


class Line(Struct, frozen=True):
    commit: str
    date: str
    name: str
    email: str
    message: str

    @property
    def time(self) -> float:
        return float(self.date.partition(" ")[0])

    @property
    def only_replays(self) -> bool:
        """A rebase or a merge: any commits that it made have no new work in them."""
        return bool(_REPLAYED.match(self.message))

    @property
    def fetched_a_request(self) -> bool:
        return bool(_FETCHED_A_REQUEST.match(self.message))

    @property
    def rebased_onto(self) -> str | None:
        match = _REBASED.match(self.message)
        return match[1] if match else None

    @property
    def made_here(self) -> bool:
        """Whether this step created its commit, and did not just move to it."""
        return bool(_MADE.match(self.message)) or self.rebased_onto not in (None, self.commit)


def read(git_dir: str, refs: list[str] | None = None) -> dict[str, list[Line]]:
    """The logs of `refs`, or of every ref and HEAD, newest first."""
    chosen = ["--all"] if refs is None else ["--stdin"]
    layout = "--format=%gD%n%H%n%gn%n%ge%n%gs"
    output = git(git_dir, "log", "-g", "-z", "--date=raw", layout, "--ignore-missing", *chosen, stdin=lines(refs or []))
    logs: dict[str, list[Line]] = {}
    for row in fields(output):
        selector, commit, name, email, message = row.split("\n", 4)
        ref, _, date = selector.rpartition("@{")
        logs.setdefault(ref, []).append(Line(commit, date[:-1], name, email, message))
    return logs


def recent(common: str, refs: list[str]) -> dict[str, list[Line]]:
    """The last thousand or so lines of each log, straight from its file: git takes quadratic time over many logs."""
    if refs and os.path.isdir(f"{common}/reftable"):
        return read(common, refs)
    logs = {}
    for ref in refs:
        file = f"{ref.removesuffix('/HEAD')}/logs/HEAD" if ref.startswith("worktrees/") else f"logs/{ref}"
        with contextlib.suppress(FileNotFoundError, NotADirectoryError, IsADirectoryError):
            with open(f"{common}/{file}", "rb", buffering=0) as log:
                log.seek(max(0, log.seek(0, os.SEEK_END) - _RECENT_BYTES))
                rows = _ROW.findall(os.fsdecode(log.readall()))
            logs[ref] = [Line(commit, date, name, email, words) for commit, name, email, date, words in reversed(rows)]
    return logs
