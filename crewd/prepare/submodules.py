"""Checking out, in a worktree, the submodules that the main checkout has, from the objects that it has."""

import os
import shutil
import tempfile
from pathlib import Path

from crewd.files import folders, paths
from crewd.git import locate, status
from crewd.git.command import fields, git
from crewd.git.status import GITLINK, Tracked
from crewd.messages.errors import CrewdError

_TIME_TO_FETCH = 120


def check_out(source: str, tree: str, git_dir: str, tracked: list[Tracked], *, online: bool) -> list[str]:
    """Returns the submodules that stay empty, each with the reason. One that is not empty is left as it is."""
    links = [entry for entry in tracked if entry.mode == GITLINK and not entry.skipped]
    names = _names(tree, git_dir) if links else {}
    left_out: list[str] = []
    for link in links:
        place, original = f"{tree}/{link.path}", f"{source}/{link.path}"
        template = locate.git_dir_of(original)
        if not template or link.path not in names or not folders.is_real(tree, link.path) or folders.children(place):
            continue
        module = f"{git_dir}/modules/{names[link.path]}"
        try:
            if not os.path.isdir(module):
                _copy_repository(template, module)
            _fill(place, module, link.oid, online=online)
            nested = check_out(original, place, module, status.tracked(module, place), online=online)
            left_out += (f"{link.path}/{line}" for line in nested)
        except (CrewdError, OSError) as error:
            left_out.append(f"{link.path} ({error}; `git submodule update --init` checks it out)")
    return left_out


def _names(tree: str, git_dir: str) -> dict[str, str]:
    """Each submodule's name, by its path. Like git, it refuses a name that leads out of `modules/`."""
    pattern = r"^submodule\..*\.path$"
    rows = git(git_dir, "config", "-z", "-f", f"{tree}/.gitmodules", "--get-regexp", pattern, ok=(0, 1, 3, 128))
    pairs = (row.partition("\n") for row in fields(rows))
    names = {path: key.removeprefix("submodule.").removesuffix(".path") for key, _, path in pairs}
    nested = folders.ancestors(names.values())
    return {
        path: name for path, name in names.items() if not {"", ".", ".."} & {*name.split("/")} and name not in nested
    }


def _copy_repository(template: str, module: str) -> None:
    """What a clone from the remote would give: its branches and tags, and none of the user's own branches."""
    draft = tempfile.mkdtemp(dir=paths.make_private(os.path.dirname(module)))
    try:
        hashes = git(template, "rev-parse", "--show-object-format").strip()
        git(draft, "init", "-q", "--bare", f"--object-format={hashes}")
        git(draft, "config", "core.bare", "false")
        for part in "objects", "lfs/objects":
            # Objects never change, so a hard link is as good as a copy, and outlasts the original's `git gc`.
            folders.link_tree(f"{template}/{part}", f"{draft}/{part}")
        if os.path.exists(f"{template}/shallow"):
            shutil.copy(f"{template}/shallow", draft)
        for row in fields(git(template, "config", "-z", "--local", "--get-regexp", r"^remote\.", ok=(0, 1))):
            key, _, value = row.partition("\n")
            git(draft, "config", "--add", "--", key, value)
        refs = git(template, "for-each-ref", "--format=create %(refname) %(objectname)", "refs/remotes", "refs/tags")
        git(draft, "update-ref", "--stdin", stdin=refs)
        os.rename(draft, module)
    finally:
        folders.delete(draft)


def _fill(place: str, module: str, commit: str, *, online: bool) -> None:
    if not git(module, "rev-parse", "-q", "--verify", f"{commit}^{{commit}}", ok=(0, 1)):
        if not online:
            raise CrewdError(f"the main checkout does not have its commit {commit[:7]}")
        # From the remote that the user's own checkout has, whatever this branch's `.gitmodules` says.
        git(module, "fetch", "-q", "--no-recurse-submodules", online=True, timeout=_TIME_TO_FETCH)
    os.makedirs(place, exist_ok=True)
    git(module, "checkout", "-q", "--force", "--detach", commit, tree=place, online=online)
    git(module, "config", "--", "core.worktree", os.path.relpath(place, module))
    Path(place, ".git").write_bytes(os.fsencode(f"gitdir: {os.path.relpath(module, place)}\n"))
