"""Git LFS objects that a trash entry needs, as hard links that `git lfs prune` cannot reach."""

import filecmp
import hashlib
import os
import re
from collections.abc import Collection

from crewd.collect.trash import Entry
from crewd.files import folders
from crewd.git.command import git, lines
from crewd.git.reader import reading
from crewd.model import Repo

_POINTER = re.compile(r"^oid sha256:([0-9a-f]{64})\nsize \d+$", re.M)
_LONGEST_POINTER = 1024


def objects_of(repo: Repo) -> str:
    with reading(repo) as reader:
        return os.path.join(repo.common, reader.config.get("lfs.storage") or "lfs", "objects")


def _place(objects: str, oid: str) -> str:
    return f"{objects}/{oid[:2]}/{oid[2:4]}/{oid}"


def kept(entry: Entry, oid: str) -> str:
    return f"{entry.store}/lfs/{oid}"


def keep_history(entry: Entry, wanted: Collection[str], bases: Collection[str]) -> None:
    """Keep the objects of the pointers that `wanted` reaches and `bases` do not."""
    objects, common = objects_of(entry.repo), entry.repo.common
    if not os.path.isdir(objects):
        return
    small_blobs = (f"--filter=blob:limit={_LONGEST_POINTER}", "--filter=object:type=blob", "--filter-provided-objects")
    query = ("rev-list", "--objects", "--no-object-names", "--missing=allow-any", *small_blobs, "--stdin")
    blobs = git(common, *query, stdin=lines([*wanted, *(f"^{commit}" for commit in bases)]))
    for oid in set(_POINTER.findall(git(common, "cat-file", "--batch", stdin=blobs))):
        if os.path.exists(_place(objects, oid)):
            folders.link_or_copy(_place(objects, oid), kept(entry, oid))


def pointer_of(file: str) -> tuple[str, bytes]:
    """The id that LFS gives the file, and the pointer that it commits."""
    with open(file, "rb") as opened:
        oid, size = hashlib.file_digest(opened, "sha256").hexdigest(), opened.tell()
    return oid, f"version https://git-lfs.github.com/spec/v1\noid sha256:{oid}\nsize {size}\n".encode()


def keep_copy_of(entry: Entry, objects: str, oid: str, file: str) -> bool:
    """False unless the repo has the very bytes of `file`."""
    source = kept(entry, oid) if os.path.exists(kept(entry, oid)) else _place(objects, oid)
    if not os.path.exists(source) or not filecmp.cmp(source, file, shallow=False):
        return False
    folders.link_or_copy(source, kept(entry, oid))
    return True


def bring_back(entry: Entry) -> None:
    files = [file for file in folders.children(f"{entry.store}/lfs") if not file.endswith(".part")]
    objects = objects_of(entry.repo) if files else ""
    for file in files:
        folders.link_or_copy(file, _place(objects, os.path.basename(file)))
