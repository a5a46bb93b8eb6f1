"""Hard links to a repo's object files, which its trash entries share.

An entry's own pack rests on the base as it was. The pool keeps that history if the repo loses it, to a rewrite or a
fresh clone. It takes no space until then, since links that outlive a `git gc` are dropped.
"""

import collections
import contextlib
import os
import secrets
import threading
import time
from collections.abc import Callable, Collection
from pathlib import Path

from crewd.files import documents, folders
from crewd.git import packs
from crewd.git.command import lines
from crewd.git.locate import pointer
from crewd.model import Repo

_RESCUED = "rescued"
_ATTEMPTS = 3
_LISTED_EVERY = 3600
_membership = threading.Lock()
_locks: dict[str, threading.Lock] = collections.defaultdict(threading.Lock)
_linked_at: dict[str, float] = {}
_tidy_as_of: dict[str, object] = {}
_chosen: dict[Repo, str] = {}
"""Pools that no entry has joined yet, and so are not on the disk."""


def _pointer(repo: Repo) -> str:
    # Kept in the repo, so that a fresh clone starts a new pool and cannot be taken for the source of the old one.
    return f"{repo.common}/crewd-trash/pool"


def of(repo: Repo, storage: Callable[[], str]) -> str:
    """The folder of the repo's pool. It is chosen in `storage()` if there is none yet."""
    with _membership:
        return pointer(_pointer(repo)) or _chosen.setdefault(repo, f"{storage()}/pool-{secrets.token_hex(4)}")


def join(repo: Repo, pool: str, id: str, commits: Collection[str]) -> None:
    """From now on the history of `commits` is kept for the entry `id`."""
    with _membership:
        documents.write_whole(f"{pool}/needs/{id}", lines(commits).encode(), durable=False)
        _chosen.pop(repo, None)
        if not pointer(_pointer(repo)):
            documents.write_whole(_pointer(repo), os.fsencode(pool), durable=False)


def leave(repo: Repo, pool: str, id: str) -> None:
    """The pool goes with its last entry."""
    with _membership:
        folders.delete(f"{pool}/needs/{id}")
        if not _needs(pool):
            with _locks[pool]:
                folders.delete(pool)
                _linked_at.pop(pool, None)
                _tidy_as_of.pop(pool, None)
            if pointer(_pointer(repo)) == pool:
                os.unlink(_pointer(repo))


def _needs(pool: str) -> list[str]:
    return [file for file in folders.children(f"{pool}/needs") if not os.path.basename(file).startswith(".")]


def fill(repo: Repo, pool: str, since: float) -> None:
    """Link the repo's object files, unless that was last done after `since`."""
    with _locks[pool]:
        if _linked_at.get(pool, 0) <= since and pointer(_pointer(repo)) == pool:
            _link_new_files(repo, pool)


def refresh(repo: Repo) -> None:
    """Drop the links to files that git has deleted, after packing what only they still hold."""
    pool = pointer(_pointer(repo))
    if not pool:
        return
    # Listing every object at each pass would be most of an idle daemon's work, and `git gc` changes the packs.
    outlook = folders.children(f"{repo.common}/objects/pack"), time.monotonic() // _LISTED_EVERY
    if _tidy_as_of.get(pool) == outlook:
        return
    with _locks[pool]:
        objects = f"{pool}/objects"
        old = _files(objects) - _files(f"{repo.common}/objects")
        if all(name.startswith(f"pack/{_RESCUED}-") for name in old):
            _tidy_as_of[pool] = outlook
            return
        tips = packs.tips(repo.common)  # before the links are made, so that those hold all that these reach
        old -= _link_new_files(repo, pool)
        needed: set[str] = set()
        for file in _needs(pool):
            with contextlib.suppress(FileNotFoundError):
                needed.update(Path(file).read_text().split())
        needed = packs.present(repo.common, needed, [objects])
        rescued = packs.write(repo.common, objects, needed, tips, sources=[f"{repo.common}/objects"], name=_RESCUED)
        for name in sorted(old):
            if not name.startswith(f"pack/{_RESCUED}-{rescued}."):
                os.unlink(f"{objects}/{name}")


def _link_new_files(repo: Repo, pool: str) -> set[str]:
    """Returns the repo's object files."""
    attempts = _ATTEMPTS
    while True:
        began, names = time.time(), _files(f"{repo.common}/objects")
        try:
            for name in sorted(names - _files(f"{pool}/objects"), reverse=True):  # a pack before its index
                folders.link_or_copy(f"{repo.common}/objects/{name}", f"{pool}/objects/{name}")
        except FileNotFoundError:  # `git gc` is at work
            if not (attempts := attempts - 1):
                raise
        else:
            _linked_at[pool] = began
            return names


def _files(objects: str) -> set[str]:
    """Loose objects are listed first, since git writes a pack before it deletes what went into it."""
    found: set[str] = set()
    for folder in folders.children(objects):
        if len(name := os.path.basename(folder)) == 2:
            with contextlib.suppress(FileNotFoundError):
                found.update(f"{name}/{file}" for file in os.listdir(folder) if len(file) in (38, 62))
    names = map(os.path.basename, folders.children(f"{objects}/pack"))
    return found | {f"pack/{n}" for n in names if n.endswith((".pack", ".idx", ".rev")) and not n.startswith(".")}
