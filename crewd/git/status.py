"""What is uncommitted in a checkout, whatever its config or index flags would hide."""

import os
import re
import stat
from collections.abc import Mapping
from typing import NamedTuple

from crewd.git import index
from crewd.git.command import fields, git

_TRUST_NOTHING = (
    "core.untrackedCache=false",
    "core.checkStat=default",
    "core.trustctime=true",
    "core.ignoreStat=false",
)
_UNUSUAL = re.compile(r"\0(?:[a-zS] |. 160000)[^\0]*")
GITLINK, SYMLINK, EXECUTABLE = "160000", "120000", "100755"
_ARGUMENTS = 500


class Tracked(NamedTuple):
    path: str
    mode: str
    oid: str
    flag: str
    conflicted: bool = False

    @property
    def skipped(self) -> bool:
        """Whether it has the skip-worktree bit, and so is not meant to be on disk."""
        return self.flag in "Ss"


def _tracked(row: str) -> Tracked:
    about, _, path = row.partition("\t")
    flag, mode, oid, stage = about.split(" ")
    return Tracked(path, mode, oid, flag, stage != "0")


def tracked(git_dir: str, tree: str, *pathspecs: str, env: Mapping[str, str] | None = None) -> list[Tracked]:
    return [_tracked(row) for row in fields(git(git_dir, "ls-files", "-zsv", "--", *pathspecs, tree=tree, env=env))]


def unusual(git_dir: str, tree: str) -> list[Tracked]:
    """Submodules, and files that git has been told not to look at."""
    if index.is_plain(git_dir):
        return []
    return [_tracked(row[1:]) for row in _UNUSUAL.findall("\0" + git(git_dir, "ls-files", "-zsv", tree=tree))]


def _status(git_dir: str, tree: str, *options: str) -> list[tuple[str, str]]:
    settings = list(_TRUST_NOTHING)
    # Where the filesystem has no modes, every file shows as executable.
    if os.path.isfile(f"{tree}/.git") and not os.stat(f"{tree}/.git").st_mode & stat.S_IXUSR:
        settings.append("core.fileMode=true")
    overrides = (part for setting in settings for part in ("-c", setting))
    flags = ("--porcelain", "-z", "--no-renames", "--ignore-submodules=dirty")
    return [(row[:2], row[3:]) for row in fields(git(git_dir, *overrides, "status", *flags, *options, tree=tree))]


def changes(git_dir: str, tree: str) -> list[tuple[str, str]]:
    """Each file's two-letter code in `git status --short`, and its path."""
    return _status(git_dir, tree, "-uall")


def uncommitted_and_ignored(git_dir: str, tree: str) -> tuple[list[str], list[str]]:
    """A folder that is ignored whole is named once."""
    rows = [(code, path.rstrip("/")) for code, path in _status(git_dir, tree, "-unormal", "--ignored=matching")]
    return [path for code, path in rows if code != "!!"], [path for code, path in rows if code == "!!"]


def hidden_edits(git_dir: str, tree: str, entries: list[Tracked]) -> list[str]:
    """Which of the assume-unchanged and skip-worktree `entries` differ from the index."""
    edited, to_hash = [], []
    for entry in entries:
        try:
            mode = os.lstat(f"{tree}/{entry.path}").st_mode
        except (FileNotFoundError, NotADirectoryError):
            edited += [] if entry.skipped else [entry.path]
            continue
        if entry.mode == SYMLINK and stat.S_ISLNK(mode):
            if os.readlink(f"{tree}/{entry.path}") != git(git_dir, "cat-file", "blob", entry.oid):
                edited.append(entry.path)
        elif stat.S_ISREG(mode) and bool(mode & stat.S_IXUSR) == (entry.mode == EXECUTABLE):
            to_hash.append(entry)
        else:
            edited.append(entry.path)
    for at in range(0, len(to_hash), _ARGUMENTS):
        batch = to_hash[at : at + _ARGUMENTS]
        oids = git(git_dir, "hash-object", "--", *(entry.path for entry in batch), tree=tree).split()
        edited += [entry.path for entry, oid in zip(batch, oids, strict=True) if oid != entry.oid]
    return edited


def ignored_among(git_dir: str, tree: str, paths: list[str]) -> list[str]:
    # "./" keeps a leading colon from being read as pathspec magic.
    names = "".join(f"./{path}\0" for path in paths)
    output = git(git_dir, "check-ignore", "-z", "--stdin", tree=tree, stdin=names, ok=(0, 1)) if paths else ""
    return [path.removeprefix("./") for path in fields(output)]
