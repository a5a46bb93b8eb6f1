"""Copying the main checkout's ignored files, such as `.env`, into a worktree."""

import contextlib
import errno
import fnmatch
import os
import stat
from collections.abc import Iterator

from crewd import system
from crewd.config.schema import RepoSettings
from crewd.files import documents, folders
from crewd.git import status
from crewd.git.command import fields, git
from crewd.messages.errors import CrewdError
from crewd.model import Repo

MAX_FILES = 10_000
_SOMETHING_IN_THE_WAY = (errno.EEXIST, errno.ELOOP, errno.ENOTDIR)


def wanted(repo: Repo, settings: RepoSettings, tree: str, admin: str) -> list[str]:
    """Files that match, and that both checkouts ignore: otherwise `git add -A` would commit a secret."""
    if repo.path == repo.common:
        return []
    search = _Search(repo.path, settings)
    starts = dict.fromkeys(["", os.path.normpath(settings.workdir).strip(".")])
    found = {path for start in starts for glob in settings.prepare.copy for path in search.glob(f"{start}/{glob}")}
    if patterns := documents.read_text(f"{repo.path}/.worktreeinclude"):
        found.update(search.included(repo, patterns))
    if len(found) > MAX_FILES:
        raise CrewdError(f"more than {MAX_FILES:,} files match prepare.copy and .worktreeinclude", "narrow them")
    plain = [
        path for path in sorted(found) if not any(_blocks(f"{tree}/{up}") for up in folders.ancestors([path]) if up)
    ]
    return status.ignored_among(admin, tree, status.ignored_among(repo.common, repo.path, plain))


def _blocks(folder: str) -> bool:
    return os.path.islink(folder) or os.path.lexists(f"{folder}/.git")


class _Search:
    """Finds regular files, never through a link, and never in a dependency folder or another checkout."""

    def __init__(self, top: str, settings: RepoSettings) -> None:
        self._top = top
        self._roots = set(settings.roots())
        self._listings: dict[str, folders.Listing] = {}

    def _list(self, folder: str) -> folders.Listing:
        if folder not in self._listings:
            path = os.path.join(self._top, folder).rstrip("/")
            try:
                names = {} if path in self._roots and folder else folders.listing(path)
                barred = folder and (folders.is_repo(names) or folders.cache_parts(path, names))
            except OSError:
                names, barred = {}, True
            hidden = (".git", "node_modules", folders.SIDE_FOLDER)
            self._listings[folder] = {} if barred else {name: e for name, e in names.items() if name not in hidden}
        return self._listings[folder]

    def glob(self, pattern: str) -> Iterator[str]:
        pending = [("", [part for part in pattern.split("/") if part not in ("", ".")] or ["/"])]
        for folder, (part, *rest) in pending:
            if part == "**":
                pending.append((folder, rest or ["*"]))
            names = self._list(folder)
            for name in fnmatch.filter(names, part):
                path = os.path.join(folder, name)
                if names[name].is_dir(follow_symlinks=False) and (rest or part == "**"):
                    pending.append((path, ["**", *rest] if part == "**" else rest))
                elif not rest and names[name].is_file(follow_symlinks=False):
                    yield path

    def included(self, repo: Repo, patterns: str) -> Iterator[str]:
        import pathspec  # slow to import, and few repos need it

        try:
            spec = pathspec.GitIgnoreSpec.from_lines(patterns.splitlines())
        except ValueError as error:
            raise CrewdError(f"{repo.path}/.worktreeinclude: {error}") from None
        listed = git(repo.common, "ls-files", "-zoi", "--exclude-standard", "--directory", tree=repo.path)
        pending = [path.rstrip("/") for path in fields(listed)]
        for path in pending:
            folder, name = os.path.split(path)
            reachable = all(
                os.path.basename(up) in self._list(os.path.dirname(up)) for up in folders.ancestors([path]) if up
            )
            entry = self._list(folder).get(name) if reachable else None
            if entry and entry.is_dir(follow_symlinks=False):
                pending += (f"{path}/{child}" for child in self._list(path))
            elif entry and entry.is_file(follow_symlinks=False) and spec.match_file(path):
                yield path


def copy(source_top: str, target_top: str, files: list[str]) -> list[str]:
    """Returns the files that were copied. One that is already there is left alone."""
    copied = []
    for path in files:
        *parents, name = path.split("/")
        with contextlib.ExitStack() as stack:
            try:
                source_folder, target_folder = _open(stack, source_top), _open(stack, target_top)
                for parent in parents:
                    source_folder = _open(stack, parent, source_folder)
                    with contextlib.suppress(FileExistsError):
                        os.mkdir(parent, stat.S_IMODE(os.fstat(source_folder).st_mode) | 0o700, dir_fd=target_folder)
                    target_folder = _open(stack, parent, target_folder)
                source = _open(stack, name, source_folder, os.O_NONBLOCK)
                system.create_whole(target_folder, name, source, stat.S_IMODE(os.fstat(source).st_mode) & 0o777)
                copied.append(path)
            except OSError as error:
                if error.errno not in (*_SOMETHING_IN_THE_WAY, errno.ENOENT):
                    raise CrewdError(f"cannot copy {path}: {error.strerror}") from None
    return copied


def _open(stack: contextlib.ExitStack, name: str, folder: int | None = None, kind: int = os.O_DIRECTORY) -> int:
    descriptor = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | kind, dir_fd=folder)
    stack.callback(os.close, descriptor)
    return descriptor
