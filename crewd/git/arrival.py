"""When a local base branch gained each of its commits."""

import contextlib
import os

from crewd.git import reflog
from crewd.git.base import Base
from crewd.git.history import History
from crewd.model import Repo

_MOVES = 100
"""Whatever arrived before this many moves of the branch is dated by the oldest of them."""


def times(repo: Repo, base: Base, commits: set[str]) -> dict[str, float]:
    logs = reflog.recent(repo.common, list(base.local))
    found = dict.fromkeys(commits, 0.0)
    for ref, tip in base.local.items():
        log = logs.get(ref, [])[:_MOVES]
        arrived = _by_log(repo, log, commits) if log and log[0].commit == tip else {}
        for commit in commits:
            found[commit] = max(found[commit], arrived.get(commit) or _last_written(repo, ref))
    return found


def _by_log(repo: Repo, log: list[reflog.Line], commits: set[str]) -> dict[str, float]:
    """Each commit's time is that of the earliest move since which the branch has always had it."""
    graph = History(repo).commits({line.commit for line in log}, [log[-1].commit])
    arrived, left = dict.fromkeys(commits, log[-1].time), commits & graph.keys()
    for line in log:
        reached, pending = set(), [line.commit]
        while left and pending:
            if (commit := pending.pop()) in graph and commit not in reached:
                reached.add(commit)
                pending += graph[commit].parents
        left &= reached
        arrived |= dict.fromkeys(left, line.time)
    return arrived


def _last_written(repo: Repo, ref: str) -> float:
    """For a branch with no reflog, as in a bare repo."""
    for name in ref, "packed-refs", "reftable/tables.list":
        with contextlib.suppress(OSError):
            return os.stat(f"{repo.common}/{name}").st_mtime
    return 0
