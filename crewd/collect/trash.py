"""Trash entries: where their parts live, and their manifests.

An entry's files are in the state directory (or beside its root, on another filesystem). Its admin directory is in
the repo, in `crewd-trash/`, at the depth of `worktrees/` so that git can still use it. Each place has a manifest, so
that either may be lost.
"""

import contextlib
import os
from typing import Literal

from msgspec import Struct, structs

from crewd.files import folders, paths
from crewd.git.branches import Branch
from crewd.git.command import git, lines
from crewd.messages.errors import CrewdError
from crewd.model import Repo
from crewd.store import versioned

PINS, SHELVED = "refs/crewd/trash", "refs/crewd/shelved"
Stage = Literal["removing", "removed", "slim", "expired", "restoring", "emptying"]


class Holdings(Struct, frozen=True):
    size: int = 0
    unique: tuple[str, ...] = ()
    """The first few of the files that exist nowhere else."""
    unique_files: int = 0
    expiring_files: int = 0
    unique_commits: int = 0


class Entry(Struct, frozen=True):
    id: str
    stage: Stage
    action: str
    removed_at: float
    repo: Repo
    path: str
    worktree_id: str
    admin_name: str
    tree: str
    head: str
    branch: Branch | None
    pins: list[str]
    submodules: dict[str, str]
    released: str = ""
    port: int = 0
    holdings: Holdings | None = None

    @property
    def admin(self) -> str:
        """Its admin directory, while in the trash."""
        return f"{self.repo.common}/crewd-trash/{self.id}"

    @property
    def live_admin(self) -> str:
        return f"{self.repo.common}/worktrees/{self.admin_name}"

    def checkouts(self) -> list[tuple[str, str]]:
        """The worktree and each of its submodules: its path in the tree, and its git directory."""
        return [("", self.admin), *((path, f"{self.admin}/{module}") for path, module in self.submodules.items())]


def _manifests(entry: Entry) -> tuple[str, str]:
    return paths.state("trash", f"{entry.id}.json"), f"{entry.admin}.json"


def save(entry: Entry, **changes: object) -> Entry:
    entry = structs.replace(entry, **changes)
    in_state, in_repo = _manifests(entry)
    versioned.write(in_state, entry)
    if os.path.isdir(entry.repo.common):
        versioned.write(in_repo, entry)
    return entry


def _ids(folder: str) -> list[str]:
    return [os.path.basename(file).removesuffix(".json") for file in folders.children(folder) if file.endswith(".json")]


def in_state() -> list[Entry]:
    files = (paths.state("trash", f"{id}.json") for id in _ids(paths.state("trash")))
    return [entry for file in files if (entry := versioned.read(file, Entry))]


def ids_in_repo(repo: Repo) -> list[str]:
    return _ids(f"{repo.common}/crewd-trash")


def in_repo(repo: Repo, id: str) -> Entry | None:
    """The repo's own manifest, which is right about where the repo is even after it has moved."""
    entry = versioned.read(f"{repo.common}/crewd-trash/{id}.json", Entry)
    if entry is None or entry.repo == repo:
        return entry
    if not _gone(entry.repo):  # this repo is a copy, and the entry is not its own
        return None
    old = entry.repo.path
    path, tree = (repo.path + p[len(old) :] if paths.within(p, old) else p for p in (entry.path, entry.tree))
    return structs.replace(entry, repo=repo, path=path, tree=tree)


def _gone(repo: Repo) -> bool:
    return not os.path.isdir(f"{repo.common}/crewd-trash")


def pin(entry: Entry) -> None:
    updates = [f"update {PINS}/{entry.id}/{number} {commit}" for number, commit in enumerate(entry.pins)]
    if entry.action == "shelve":
        updates.append(f"update {SHELVED}/{entry.id} {entry.head}")
    git(entry.repo.common, "update-ref", "--stdin", stdin=lines(updates))


def discard(entry: Entry) -> None:
    """Delete whatever is left of the entry. The manifests go last, so that this can be repeated."""
    folders.delete(entry.tree)
    if os.path.lexists(entry.tree):
        raise CrewdError(f"a filesystem is mounted in {entry.tree}", "unmount it and try again")
    folders.delete(entry.admin)
    if os.path.isdir(entry.repo.common):
        refs = [f"{PINS}/{entry.id}/{number}" for number in range(len(entry.pins))]
        git(entry.repo.common, "update-ref", "--stdin", stdin=lines(f"delete {ref}" for ref in refs))
    for manifest in _manifests(entry):
        with contextlib.suppress(FileNotFoundError):
            os.unlink(manifest)


def empty(entry: Entry) -> None:
    with contextlib.suppress(OSError):  # a full disk is a reason to go on
        save(entry, stage="emptying")
    discard(entry)
