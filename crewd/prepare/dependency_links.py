"""Links to another checkout's dependency folders. An install would empty that folder through the link."""

import contextlib
import os
import time
from collections.abc import Iterator

from crewd.config.lockfiles import MANAGERS
from crewd.files import documents, folders, paths
from crewd.git import locate
from crewd.git.status import Tracked
from crewd.messages.errors import CrewdError
from crewd.prepare.execute import Site

_MANIFESTS = {manager.manifest for manager in MANAGERS}
_NAMES = folders.LINKABLE_DEPENDENCIES | {manager.folder for manager in MANAGERS if manager.folder}
_CLAUDE_TAKES = 3
"""Seconds after the checkout by which Claude Code has made its links."""


@contextlib.contextmanager
def removed(site: Site, workdir: str, tracked: list[Tracked]) -> Iterator[None]:
    """Each link comes back afterwards, unless the hook has put something in its place."""
    promised = _promised_by_claude(site)
    _wait_for(site, promised)
    projects = {"", workdir} | {os.path.dirname(f.path) for f in tracked if f.path.rpartition("/")[2] in _MANIFESTS}
    candidates = {os.path.join(project, name) for project in projects for name in _NAMES}
    links = {}
    for path in sorted(candidates):
        link = f"{site.tree}/{path}"
        if not os.path.islink(link) or paths.within(os.path.realpath(link), site.tree):
            continue
        if folders.is_real(site.tree, os.path.dirname(path)) and not any(file.path == path for file in tracked):
            links[path] = os.readlink(link)
            os.unlink(link)
            site.log.note(f"took away the link {path}, so that no install goes through it to {links[path]}")
    try:
        yield
    finally:
        for path, target in links.items():
            if folders.is_real(site.tree, os.path.dirname(path)):
                with contextlib.suppress(OSError):
                    os.symlink(target, f"{site.tree}/{path}")


def _promised_by_claude(site: Site) -> list[str]:
    """The folders that Claude Code links into its worktrees, a moment after the checkout."""
    repo = site.repo.path
    if not paths.within(site.tree, f"{repo}/.claude/worktrees"):
        return []
    promised = []
    for file in paths.claude("settings.json"), f"{repo}/.claude/settings.json", f"{repo}/.claude/settings.local.json":
        with contextlib.suppress(CrewdError, LookupError, TypeError):
            settings = documents.parse_json(documents.read_bytes(file) or b"{}", file)
            promised += [name for name in settings["worktree"]["symlinkDirectories"] if os.path.isdir(f"{repo}/{name}")]
    return promised


def _wait_for(site: Site, promised: list[str]) -> None:
    deadline = min(time.time(), os.stat(f"{site.admin}/index").st_mtime) + _CLAUDE_TAKES
    while time.time() < deadline and not all(os.path.lexists(f"{site.tree}/{name}") for name in promised):
        # Locking is the last thing that Claude Code does to a new worktree.
        if (locate.line(f"{site.admin}/locked") or "").startswith("claude ") or site.cancel.wait(0.01):
            return
