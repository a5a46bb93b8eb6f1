"""A place where worktrees are made: a folder, or a glob."""

import fnmatch
import functools
import glob
import os
import re
from collections.abc import Sequence

from crewd.files import paths

_WILDCARD = re.compile(r"[*?\[]")


def expand(written: str, repo: str) -> str:
    """`{repo}` is the repo's path at the start of `written`, and its folder's name anywhere else."""
    start, rest = _split(written, repo)
    return os.path.normpath(start + rest.replace("{repo}", os.path.basename(repo)))


def _split(written: str, repo: str) -> tuple[str, str]:
    """The folder that `written` starts from, and the rest of it."""
    if written.startswith("{repo}"):
        return repo, written.removeprefix("{repo}")
    if written.startswith("~"):
        first = written.partition("/")[0]
        return os.path.join(repo, os.path.expanduser(first)), written.removeprefix(first)
    return "" if os.path.isabs(written) else f"{repo}/", written


class Root:
    def __init__(self, written: str, repo: str, *, may_be_glob: bool = True) -> None:
        literal = expand(written, repo)
        # A folder may have brackets in its name, so one that exists is taken at its word.
        self.is_glob = may_be_glob and bool(_WILDCARD.search(written)) and not os.path.isdir(literal)
        self._patterns: list[str] = []
        if self.is_glob:
            start, rest = _split(written, repo)
            pattern = glob.escape(start) + rest.replace("{repo}", glob.escape(os.path.basename(repo)))
            patterns, names = os.path.normpath(pattern).split("/"), literal.split("/")
            fixed = 0
            while fixed < len(names) and patterns[fixed] == glob.escape(names[fixed]):
                fixed += 1
            literal, self._patterns = "/".join(names[:fixed]) or "/", patterns[fixed:]
        self.unresolved = literal

    @functools.cached_property
    def folder(self) -> str:
        """The root itself, or the folder in which a glob starts. Most are never asked for, and resolving is slow."""
        return paths.real(self.unresolved)

    def holds(self, path: str) -> bool:
        """A folder holds what is below it. A glob holds what it matches, and what is below that."""
        if path == self.folder or not paths.within(path, self.folder):
            return False
        return _starts_with(path.removeprefix(self.folder).lstrip("/").split("/"), self._patterns)


def _starts_with(names: Sequence[str], patterns: Sequence[str]) -> bool:
    reached = {0}  # how many of the names the patterns so far can account for
    for pattern in patterns:
        if pattern == "**" and reached:
            reached = set(range(min(reached), len(names) + 1))
        else:
            reached = {at + 1 for at in reached if at < len(names) and fnmatch.fnmatchcase(names[at], pattern)}
    return bool(reached)
