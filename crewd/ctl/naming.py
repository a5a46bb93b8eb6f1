"""From what the user typed to a path for the daemon. `status` shows branches, so a branch's name works too."""

import contextlib
import os
from collections.abc import Sequence

from crewd.ctl import client
from crewd.files import paths
from crewd.messages import text
from crewd.messages.errors import NoDaemonError, UsageError
from crewd.wire.replies import TrashEntry, Worktree


def absolute(path: str | None) -> str:
    """The daemon has its own working directory. The last part is left as it is, since it may have become a link."""
    parent, name = os.path.split(os.path.abspath(path or "."))
    return os.path.join(os.path.realpath(parent), name)


def on_branch(name: str, rows: Sequence[Worktree | TrashEntry]) -> str | None:
    """The path of the row with this branch. One in the current repo wins."""
    named = [row for row in rows if row["branch"] == name]
    found = sorted({row["path"] for row in [r for r in named if paths.within(os.getcwd(), r["repo"])] or named})
    if len(found) > 1:
        raise UsageError(f"the branch {name} is in {text.some(found)}", "give the path")
    return found[0] if found else None


def worktree(given: str | None) -> str:
    if given and not os.path.lexists(given) and not os.path.isabs(given):
        with contextlib.suppress(NoDaemonError):
            return on_branch(given, client.call("status")["worktrees"]) or absolute(given)
    return absolute(given)
