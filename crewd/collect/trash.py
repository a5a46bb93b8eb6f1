"""Trash entries: where their parts live, and their manifests.

An entry's files are outside the repo. Its admin directory is in the repo, in `crewd-trash/`, at the depth of
`worktrees/` so that git can still use it. All else is in both places, so that either may be lost.
"""

import contextlib
import os
from typing import Literal

from msgspec import Struct, structs

from crewd.collect import pool, scan, sizes
from crewd.files import folders, paths
from crewd.git.branches import Branch
from crewd.git.command import git, lines
from crewd.git.locate import checkout_around
from crewd.messages.errors import CrewdError
from crewd.model import Repo
from crewd.store import log, versioned

SHELVED = "refs/crewd/shelved"
_RELEASED_PINS = "refs/crewd/trash"
_VERSION = 2
Stage = Literal["removing", "removed", "slim", "expired", "restoring", "emptying"]


class Holdings(Struct, frozen=True):
    size: int = 0
    unique: tuple[str, ...] = ()
    """The first few of the files that exist nowhere else."""
    unique_files: int = 0
    expiring_files: int = 0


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
    """The tips of all that its head, reflogs and own refs reach."""
    submodules: dict[str, str]
    released: str = ""
    port: int = 0
    holdings: Holdings | None = None
    pool: str = ""
    """Empty in an entry of version 1, whose pins are refs."""
    work: list[str] = []
    """The tips that no amend or rebase replaced. These must have landed before the entry may expire."""
    unique_commits: int = 0
    commits_on_branch: int = 0
    """Unmerged, and unique but for its branch."""
    branch_kept: bool = False
    """Although it was collected: work is stacked on it, or a tool needs it."""
    dirty: list[str] = []
    staged: list[str] = []
    """Objects that only its index names."""
    expired: str = ""
    """The changes to dependencies that expiry deleted, in words."""

    @property
    def admin(self) -> str:
        """Its admin directory, while in the trash."""
        return f"{self.repo.common}/crewd-trash/{self.id}"

    @property
    def live_admin(self) -> str:
        return f"{self.repo.common}/worktrees/{self.admin_name}"

    @property
    def store(self) -> str:
        """Its packs, LFS objects and ledger."""
        return f"{self.admin}.store"

    @property
    def backup(self) -> str:
        """Beside its files: hard links to all in `store`, and to its admin directory."""
        return f"{self.tree}.backup"

    @property
    def doomed(self) -> str:
        return f"{self.tree}.doomed"

    def is_due(self, keep_for: float, as_of: float) -> bool:
        """Whether it has yet to expire, and should have."""
        return self.stage in ("removed", "slim") and self.removed_at + keep_for < as_of

    def checkouts(self) -> list[tuple[str, str]]:
        """The worktree and each of its submodules: its path in the tree, and its git directory."""
        return [("", self.admin), *((path, f"{self.admin}/{module}") for path, module in self.submodules.items())]

    def object_folders(self) -> list[str]:
        return [folder for folder in (self.store, self.pool and f"{self.pool}/objects") if os.path.isdir(folder)]


def storage(repo: Repo, folder: str) -> str:
    """Where things in `folder` go. Not into the main checkout if that can be helped, for fear of `git clean`."""
    beside_repo = os.path.dirname(repo.path)
    safer = [repo.common] if checkout_around(beside_repo) else [beside_repo, repo.common]
    place = folders.storage_for(folder, "trash", safer if paths.within(folder, repo.path) else ())
    if paths.within(place, repo.path) and not paths.within(place, repo.common):
        for name in "objects", "refs":  # `git clean` passes over another repo
            os.makedirs(f"{place}/.git/{name}", exist_ok=True)
        with open(f"{place}/.git/HEAD", "w") as head:
            head.write("ref: refs/heads/none\n")
    return place


def _manifests(entry: Entry) -> tuple[str, str]:
    return paths.state("trash", f"{entry.id}.json"), f"{entry.admin}.json"


def save(entry: Entry, **changes: object) -> Entry:
    entry = structs.replace(entry, **changes)
    in_state, in_repo = _manifests(entry)
    versioned.write(in_state, entry, version=_VERSION)
    if os.path.isdir(entry.repo.common):
        versioned.write(in_repo, entry, version=_VERSION)
    return entry


def _read(manifest: str) -> Entry | None:
    return versioned.read(manifest, Entry, version=_VERSION)


def stored(id: str) -> Entry | None:
    return _read(paths.state("trash", f"{id}.json"))


def _ids(folder: str) -> list[str]:
    return [os.path.basename(file).removesuffix(".json") for file in folders.children(folder) if file.endswith(".json")]


def by_repo() -> dict[str, dict[str, Entry]]:
    """Every entry that the state directory knows of, by its repo's path and its id."""
    found: dict[str, dict[str, Entry]] = {}
    for entry in filter(None, map(stored, _ids(paths.state("trash")))):
        found.setdefault(entry.repo.path, {})[entry.id] = entry
    return found


def ids_in_repo(repo: Repo) -> list[str]:
    return _ids(f"{repo.common}/crewd-trash")


def in_repo(repo: Repo, id: str) -> Entry | None:
    """The repo's own manifest, which is right about where the repo is even after it has moved."""
    entry = _read(f"{repo.common}/crewd-trash/{id}.json")
    if entry is None or entry.repo == repo:
        return entry
    if os.path.exists(f"{entry.admin}.json"):  # this repo is a copy, and the entry is not its own
        return None
    old = entry.repo.path
    path, tree, pool = (
        repo.path + place[len(old) :] if paths.within(place, old) else place
        for place in (entry.path, entry.tree, entry.pool)
    )
    return structs.replace(entry, repo=repo, path=path, tree=tree, pool=pool)


def back_up(entry: Entry) -> None:
    folders.link_tree(entry.store, f"{entry.backup}/store")
    if not os.path.isdir(f"{entry.backup}/admin") and os.path.isdir(entry.admin):
        folders.link_tree(entry.admin, f"{entry.backup}/admin.part")
        os.rename(f"{entry.backup}/admin.part", f"{entry.backup}/admin")


def reinstate(entry: Entry) -> None:
    """Put back the parts that belong in the repo, if a fresh clone has taken its place."""
    if not os.path.isdir(entry.repo.common):
        return
    folders.link_tree(f"{entry.backup}/store", entry.store)
    if not os.path.lexists(entry.admin) and os.path.isdir(f"{entry.backup}/admin"):
        folders.link_tree(f"{entry.backup}/admin", f"{entry.admin}.swap.part")
        os.rename(f"{entry.admin}.swap.part", entry.admin)


def delete_released_pins(entry: Entry) -> None:
    refs = git(entry.repo.common, "for-each-ref", "--format=delete %(refname)", f"{_RELEASED_PINS}/{entry.id}")
    if refs:
        git(entry.repo.common, "update-ref", "--stdin", stdin=lines(refs.splitlines()))


def discard(entry: Entry) -> None:
    """Delete whatever is left of the entry. The manifests go last, so that this can be repeated."""
    for part in entry.tree, entry.doomed:
        _delete_or_abandon(part)
    for part in entry.backup, entry.admin, f"{entry.admin}.swap.part", entry.store:
        folders.delete(part)
    if entry.pool:
        pool.leave(entry.repo, entry.pool, entry.id)
    elif os.path.isdir(entry.repo.common):
        delete_released_pins(entry)
    for manifest in _manifests(entry):
        with contextlib.suppress(FileNotFoundError):
            os.unlink(manifest)


def _delete_or_abandon(folder: str) -> None:
    """Another user's files, such as a container leaves, must hold up neither a restore nor an expiry."""
    with contextlib.suppress(PermissionError):
        folders.delete(folder)
    if not os.path.lexists(folder):
        return
    if folders.holds_a_mount(folder):
        raise CrewdError(f"a filesystem is mounted in {folder}", "unmount it and try again")
    storage, name = os.path.split(folder)
    place = os.path.join(paths.make_private(f"{os.path.dirname(storage)}/doomed"), name)
    os.rename(folder, place)
    log.warning("cannot delete another user's files; delete them as their owner", path=place)


def size(entry: Entry) -> int:
    return sizes.of_few_files(entry.tree, entry.doomed, entry.backup, entry.admin, entry.store)


def empty(entry: Entry) -> int:
    """Returns the bytes freed."""
    with contextlib.suppress(OSError):  # a full disk is a reason to go on
        save(entry, stage="emptying")
    freed = size(entry)
    if entry.holdings is None:
        with contextlib.suppress(OSError):  # `discard` says why
            scan.delete(entry.tree)
    discard(entry)
    return freed
