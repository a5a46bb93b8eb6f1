"""Reflogs, and what they say about where a commit was made."""

import re

from msgspec import Struct

from crewd.git.command import fields, git, lines

_MADE = re.compile(
    r"(commit( \([\w-]+\))?|am|revert): |cherry-pick: (?!fast-forward$)"
    r"|(rebase|pull)\b.*?\((pick|reword|edit|squash|fixup|continue|merge)\): "
    r"|(merge|pull)\b.*: Merge made by "
)
_REBASED = re.compile(r"(?:rebase|pull)\b.*\(finish\): \S+ onto ([0-9a-f]+)$")


class Line(Struct, frozen=True):
    commit: str
    date: str
    name: str
    email: str
    message: str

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
