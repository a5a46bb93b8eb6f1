"""Refs, config and blobs: in process through libgit2, or through git where libgit2 cannot read the repo."""

import contextlib
import os
import subprocess
from collections.abc import Iterator
from typing import Protocol

import pygit2
from pygit2.enums import RepositoryOpenFlag

from crewd.git import command
from crewd.git.command import fields, git
from crewd.messages.errors import GitError
from crewd.model import Repo
from crewd.processes import process

_BATCH_SECONDS = 120
pygit2.settings.enable_caching(False)
pygit2.settings.enable_strict_hash_verification(False)
# What libgit2 maps of a pack counts as the daemon's memory, and by default it maps gigabytes.
pygit2.settings.mwindow_size = 1 << 20
pygit2.settings.mwindow_mapped_limit = 8 << 20


class Reader(Protocol):
    config: dict[str, str]

    def resolve(self, ref: str) -> str | None: ...

    def symbolic(self, ref: str) -> str | None:
        """The ref that `ref` points at, if it is symbolic."""

    def names(self) -> list[str]: ...

    def blob(self, oid: str, limit: int) -> bytes | None:
        """None when it has more than `limit` bytes."""

    def close(self) -> None: ...


def _missing(oid: str) -> GitError:
    return GitError(f"object {oid[:10]} has not been fetched")


class _Libgit2Reader:
    def __init__(self, repo: Repo) -> None:
        self._common = repo.common
        # Opened at the common directory: from a linked worktree, libgit2 trips over shallow repos.
        self._repo = pygit2.Repository(repo.common, RepositoryOpenFlag.NO_SEARCH | RepositoryOpenFlag.BARE)
        self.config = {entry.name: entry.value or "" for entry in self._repo.config}
        if self.config.get("extensions.objectformat", "sha1") != "sha1" or "extensions.refstorage" in self.config:
            raise ValueError("a format that libgit2 may misread")

    def resolve(self, ref: str) -> str | None:
        try:
            return str(self._repo.lookup_reference(ref).resolve().target)
        except UnicodeError:
            return git(self._common, "rev-parse", "-q", "--verify", ref, ok=(0, 1)).strip() or None
        except (KeyError, ValueError, OSError, pygit2.GitError):
            return None

    def symbolic(self, ref: str) -> str | None:
        try:
            target = self._repo.lookup_reference(ref).raw_target
        except (KeyError, ValueError, OSError, pygit2.GitError):
            return None
        return os.fsdecode(target) if isinstance(target, bytes) else None

    def names(self) -> list[str]:
        return [os.fsdecode(name) for name in self._repo.raw_listall_references()]

    def blob(self, oid: str, limit: int) -> bytes | None:
        try:
            return self._repo.odb.read(oid)[1] if self._repo.odb.read_header(oid)[1] <= limit else None
        except (KeyError, pygit2.GitError):
            raise _missing(oid) from None

    def close(self) -> None:
        self._repo.free()


class _GitReader:
    def __init__(self, repo: Repo, online: bool) -> None:
        self._common = repo.common
        self._online = online
        self._batches: dict[str, subprocess.Popen[bytes]] = {}
        self._cleanup = contextlib.ExitStack()
        entries = (entry.partition("\n") for entry in fields(git(repo.common, "config", "-lz")))
        self.config = {name: value for name, _, value in entries}
        listing = git(repo.common, "for-each-ref", "--format=%(refname) %(objectname) %(symref)")
        rows = (row.split(" ") for row in fields(listing, "\n"))
        self._refs = {name: (oid, target) for name, oid, target in rows}

    def resolve(self, ref: str) -> str | None:
        return self._refs[ref][0] if ref in self._refs else None

    def symbolic(self, ref: str) -> str | None:
        if ref == "HEAD":
            return git(self._common, "symbolic-ref", "-q", ref, ok=(0, 1)).removesuffix("\n") or None
        return self._refs[ref][1] or None if ref in self._refs else None

    def names(self) -> list[str]:
        return list(self._refs)

    def blob(self, oid: str, limit: int) -> bytes | None:
        if self._ask("--batch-check", oid)[0] > limit:
            return None
        return self._ask("--batch", oid)[1]

    def _ask(self, mode: str, oid: str) -> tuple[int, bytes]:
        """An object's size and, from `--batch`, its content."""
        if mode not in self._batches or self._batches[mode].poll() is not None:
            argv, env = command.argv(self._common, "cat-file", mode), command.environment(online=self._online)
            self._batches[mode] = self._cleanup.enter_context(process.start(argv, env))
        batch = self._batches[mode]
        assert batch.stdin and batch.stdout
        with process.time_limit(batch, _BATCH_SECONDS):
            os.write(batch.stdin.fileno(), f"{oid}\n".encode())
            if len(header := batch.stdout.readline().split()) == 3:
                size = int(header[2])
                if mode != "--batch":
                    return size, b""
                if len(content := batch.stdout.read(size)) == size and batch.stdout.read(1):
                    return size, content
        process.kill(batch)
        batch.wait()
        raise _missing(oid)

    def close(self) -> None:
        self._cleanup.close()


@contextlib.contextmanager
def reading(repo: Repo, *, online: bool = False) -> Iterator[Reader]:
    """A short-lived reader: an old handle would keep deleted packs open. `online` lets a partial clone fetch."""
    reader: Reader
    try:
        reader = _GitReader(repo, online) if online else _Libgit2Reader(repo)
    except (pygit2.GitError, ValueError, KeyError, OSError):
        reader = _GitReader(repo, online)
    with contextlib.closing(reader):
        yield reader
