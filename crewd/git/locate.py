"""Finding a repo and its checkouts from a path, without running git."""

import os

from crewd.files import paths, privacy
from crewd.messages.errors import UsageError
from crewd.model import Repo


def line(file: str) -> str | None:
    """One of git's one-line files; None if it is absent. Raw calls, since every pass reads several per worktree."""
    try:
        descriptor = os.open(file, os.O_RDONLY | os.O_NONBLOCK)
    except (FileNotFoundError, NotADirectoryError):
        return None
    try:
        return os.fsdecode(os.read(descriptor, 8192)).removesuffix("\n")
    finally:
        os.close(descriptor)


def pointer(file: str, prefix: str = "") -> str | None:
    """The path in such a file, which may be relative to the file's folder."""
    try:
        content = (line(file) or "").removesuffix("\r")
    except OSError:
        return None
    if not content.startswith(prefix) or content == prefix or "\0" in content:
        return None
    return os.path.normpath(os.path.join(os.path.dirname(file), content.removeprefix(prefix)))


def git_dir_of(top: str) -> str | None:
    dot_git = os.path.join(top, ".git")
    for candidate in dot_git, pointer(dot_git, "gitdir: "), top:
        if candidate and os.path.isfile(f"{candidate}/HEAD") and os.path.isdir(f"{_common_of(candidate)}/objects"):
            return paths.real(candidate)
    return None


def _common_of(git_dir: str) -> str:
    return paths.real(pointer(os.path.join(git_dir, "commondir")) or git_dir)


def repo_at(top: str) -> Repo:
    privacy.check(top)
    git_dir = git_dir_of(top)
    if git_dir is None:
        raise UsageError(f"{top} is not a git repository" if os.path.isdir(top) else f"{top} does not exist")
    common = _common_of(git_dir)
    if git_dir == common != top:
        return Repo(top, common)
    parent = os.path.dirname(common)
    return Repo(parent if git_dir_of(parent) == common else common, common)


def checkout_around(path: str) -> str | None:
    """The top folder of the checkout, or bare repo, that holds `path`."""
    folder = paths.real(path)
    while not git_dir_of(folder):
        if folder == "/":
            return None
        folder = os.path.dirname(folder)
    return folder


def repo_around(path: str) -> Repo:
    privacy.check(path)
    top = checkout_around(path) if os.path.exists(path) else None
    if top is None:
        raise UsageError(f"{path} is not in a git repository" if os.path.exists(path) else f"{path} does not exist")
    return repo_at(top)
