"""Copying ignored files, such as `.env`, from the main checkout into a worktree."""

import contextlib
import errno
import os
import re
import stat

from msgspec import Struct

from crewd import system
from crewd.config.schema import RepoSettings
from crewd.files import folders, paths
from crewd.git import status
from crewd.model import Repo
from crewd.prepare import source
from crewd.prepare.file_search import Search
from crewd.prepare.source import Source

_LOOKS_LIKE_SETTINGS = re.compile(
    r"\.env.*|.*\.env|\.dev\.vars.*|\.npmrc|\.yarnrc.*|.*[._]local(\..*)?|local[._].*|master\.key|auth\.json"
    r"|(secrets?|credentials|database|config|settings)\.(json|ya?ml|toml)|.*\.override\.ya?ml|.*\.tfvars"
)


class Selection(Struct, frozen=True):
    """What a worktree is to get."""

    source: str = ""
    files: list[str] = []
    links: dict[str, str] = {}
    """Those of the files that are links, each with the target that works from the worktree."""
    left_out: list[str] = []


def select(repo: Repo, settings: RepoSettings, tree: str, admin: str) -> Selection:
    """With the repo's own git directory as `admin`, for a worktree that is like the main checkout."""
    origin = source.find(repo, settings)
    if origin is None:
        return Selection()
    search = Search(origin, settings)
    target = origin if admin == repo.common else Source(tree, admin)
    files, refused = _safe_to_copy(origin, target, search.files())
    links, selected = {}, set(files)
    for path in files:
        file = f"{origin.tree}/{path}"
        if not os.path.islink(file):
            continue
        if not os.path.exists(file):
            refused[path] = "it is a link that leads nowhere"
        elif os.path.isdir(file) and os.path.basename(path) in folders.LINKABLE_DEPENDENCIES:
            refused[path] = "it is a link to a dependency folder"
        else:
            links[path] = _link_target(origin.tree, target.tree, path, selected)
    left_out = [*search.left_out, *(f"{path} ({why})" for path, why in refused.items())]
    return Selection(origin.tree, [path for path in files if path not in refused], links, left_out)


def _safe_to_copy(origin: Source, target: Source, found: list[str]) -> tuple[list[str], dict[str, str]]:
    """Those that both checkouts ignore, or `git add -A` would commit a secret; and why the others are not."""
    blocked = {folder for folder in folders.ancestors(found) if folder and _blocks(f"{target.tree}/{folder}")}
    refused = dict.fromkeys(
        (path for path in found if folders.is_under(os.path.dirname(path), blocked)),
        "its folder is a link or another checkout in this worktree",
    )
    files = [path for path in found if path not in refused]
    for checkout in dict.fromkeys([origin, target]):
        files = status.ignored_among(checkout.git_dir, checkout.tree, files)
    if missing := {path for path in {*found} - {*files, *refused} if not os.path.lexists(f"{target.tree}/{path}")}:
        missing -= {file.path for file in status.tracked(origin.git_dir, origin.tree)}
    refused |= dict.fromkeys(sorted(missing), "git does not ignore it in both checkouts, so it could get committed")
    return files, refused


def _blocks(folder: str) -> bool:
    return os.path.islink(folder) or os.path.lexists(f"{folder}/.git")


def _link_target(source_top: str, tree: str, path: str, selected: set[str]) -> str:
    """The worktree's own copy of the target if it has one, and otherwise the very file that the link leads to now."""
    folder = os.path.dirname(f"{source_top}/{path}")
    target = os.path.normpath(os.path.join(folder, os.readlink(f"{source_top}/{path}")))
    if paths.within(target, source_top):
        inside = os.path.relpath(target, source_top)
        if inside in selected or os.path.exists(f"{tree}/{inside}"):
            return os.path.relpath(target, folder)
    return target


def not_copied(repo: Repo, settings: RepoSettings) -> list[str]:
    """Ignored files that look like settings, and that a new worktree would lack."""
    origin = source.find(repo, settings)
    if origin is None:
        return []
    search = Search(origin, settings)
    copied = set(search.files())
    return [
        path
        for path in search.ignored()
        if _LOOKS_LIKE_SETTINGS.fullmatch(os.path.basename(path))
        and path not in copied
        and not path.startswith(".claude/")
        and os.path.isfile(f"{origin.tree}/{path}")
    ]


def copy(selection: Selection, tree: str) -> tuple[list[str], list[str]]:
    """Returns the files that were copied, and those that could not be. One that is already there is left alone."""
    copied, left_out = [], []
    for path in selection.files:
        try:
            _copy_one(selection, tree, path)
            copied.append(path)
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise  # nothing is wrong with the file, so the preparation is worth another try
            if error.errno in (errno.ELOOP, errno.ENOTDIR):
                left_out.append(f"{path} (a link or a file is where its folder should be)")
            elif error.errno not in (errno.EEXIST, errno.ENOENT):
                left_out.append(f"{path} ({error.strerror})")
    return copied, left_out


def _copy_one(selection: Selection, tree: str, path: str) -> None:
    """Folder by folder, so that a link put in the way at any moment is not followed."""
    *parents, name = path.split("/")
    with contextlib.ExitStack() as stack:
        source_folder, target_folder = _open(stack, selection.source), _open(stack, tree)
        for parent in parents:
            source_folder = _open(stack, parent, source_folder)
            with contextlib.suppress(FileExistsError):
                os.mkdir(parent, stat.S_IMODE(os.fstat(source_folder).st_mode) | 0o700, dir_fd=target_folder)
            target_folder = _open(stack, parent, target_folder)
        if path in selection.links:
            os.symlink(selection.links[path], name, dir_fd=target_folder)
        elif stat.S_ISREG(mode := os.lstat(name, dir_fd=source_folder).st_mode):
            system.create_whole(target_folder, name, _open(stack, name, source_folder, os.O_NONBLOCK), mode & 0o777)
        else:  # a password manager serves `.env` through a named pipe
            os.symlink(f"{selection.source}/{path}", name, dir_fd=target_folder)


def _open(stack: contextlib.ExitStack, name: str, folder: int | None = None, kind: int = os.O_DIRECTORY) -> int:
    descriptor = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | kind, dir_fd=folder)
    stack.callback(os.close, descriptor)
    return descriptor


def linked_files(selection: Selection) -> list[str]:
    """The files outside the worktree that its links lead to. A hook may read them, as it could a copy."""
    return [target for target in selection.links.values() if os.path.isabs(target) and os.path.isfile(target)]
