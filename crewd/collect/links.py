"""Links that would break if a worktree went: from the repo's git hooks, and from other checkouts' dependencies."""

import contextlib
import functools
import os
import re
from collections.abc import Iterator, Sequence

from crewd.files import documents, folders, paths
from crewd.git import status
from crewd.git.locate import repo_at
from crewd.git.reader import reading
from crewd.messages.errors import CrewdError
from crewd.model import Repo, Worktree

_FOLDERS_BESIDE = {"package.json": ("node_modules",), "pyproject.toml": (".venv", "venv")}
_PATH = re.compile(r"""(?<=")/[^"\n$]+|(?<=')/[^'\n]+|(?<![\w$}.])/[^\s"';:]+""")
_LONGEST_SCRIPT = 100_000
_Link = tuple[str, str]
"""A link, or a file that names a path, and the real path that it leads to."""


def into_worktrees(repo_path: str, worktrees: Sequence[Worktree]) -> dict[str, str]:
    """For the path of each worktree that something outside it links into, one such link."""
    trees = {worktree.path for worktree in worktrees}
    if not trees:
        return {}
    repo = repo_at(repo_path)

    def owner(path: str) -> str:
        while path not in trees and path != "/":
            path = os.path.dirname(path)
        return path

    found = list(_from_hooks(repo))
    places = _dependency_places(repo, _stamp(f"{repo.common}/index"))
    for checkout in repo.path, *trees:
        for place in places:
            found += _from_dependencies(f"{checkout}/{place}")
    return {tree: link for link, target in reversed(found) if (tree := owner(target)) not in ("/", owner(link))}


def _stamp(path: str) -> int:
    try:
        return os.lstat(path).st_ctime_ns
    except OSError:
        return 0


def _from_hooks(repo: Repo) -> Iterator[_Link]:
    with reading(repo) as reader:
        configured = os.path.expanduser(reader.config.get("core.hookspath", ""))
    folder = os.path.join(repo.path, configured) if configured else f"{repo.common}/hooks"
    yield f"{repo.common}/config (core.hooksPath)" if configured else folder, os.path.realpath(folder)
    for hook in folders.children(folder):
        if not hook.endswith(".sample"):
            yield hook, os.path.realpath(hook)
            yield from _named_in(hook)


def _named_in(file: str) -> list[_Link]:
    with contextlib.suppress(CrewdError, ValueError):
        script = os.fsdecode(documents.read_bytes(file, _LONGEST_SCRIPT) or b"")
        # lefthook names the copy that installed it only as one of many places to try.
        if "call_lefthook" not in script:
            return [(file, os.path.realpath(os.path.dirname(path + "/"))) for path in _PATH.findall(script)[:200]]
    return []


@functools.lru_cache(maxsize=256)
def _dependency_places(repo: Repo, index_stamp: int) -> list[str]:
    """Where any checkout may have dependency folders, going by the main checkout's projects."""
    places = set(folders.LINKABLE_DEPENDENCIES)
    manifests = (f":(glob)*/**/{name}" for name in _FOLDERS_BESIDE)
    with contextlib.suppress(CrewdError):
        for file in status.tracked(repo.common, repo.path, *manifests) if index_stamp else ():
            project, name = os.path.split(file.path)
            places.update(f"{project}/{folder}" for folder in _FOLDERS_BESIDE[name])
    return sorted(places)


def _from_dependencies(top: str) -> Iterator[_Link]:
    if not (stamp := _stamp(top)):
        return
    leaving, inner = _look_in(top, top, stamp)
    yield from leaving
    for folder in inner:
        yield from _look_in(top, folder, _stamp(folder))[0]


@functools.lru_cache(maxsize=20_000)
def _look_in(top: str, folder: str, stamp: int) -> tuple[tuple[_Link, ...], tuple[str, ...]]:
    """The links in `folder` that lead out of `top`, and the folders to look in as well."""
    if os.path.islink(folder):
        return ((folder, os.path.realpath(folder)),), ()
    try:
        names = folders.listing(folder)
    except OSError:
        return (), ()
    found = [(entry.path, os.path.realpath(entry)) for entry in names.values() if entry.is_symlink()]
    for name, entry in names.items():
        if name.endswith((".pth", ".egg-link")) or (name.startswith("__editable__") and name.endswith(".py")):
            found += _named_in(entry.path)
            with contextlib.suppress(CrewdError, ValueError):  # a bare path to a line, spaces and all
                rows = os.fsdecode(documents.read_bytes(entry.path, _LONGEST_SCRIPT) or b"").splitlines()
                found += [(entry.path, os.path.realpath(row)) for row in rows if row.startswith("/")]
    inner = [entry.path for name, entry in names.items() if name.startswith("@") or name in (".bin", "bin")]
    if "pyvenv.cfg" in names:
        inner += [f"{version}/site-packages" for version in folders.children(f"{folder}/lib")]
    return tuple(link for link in found if not paths.within(link[1], top)), tuple(inner)
