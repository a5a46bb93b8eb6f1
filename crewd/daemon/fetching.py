"""The fetch lane: only while some managed worktree is waiting to merge, and less often while it fails."""

import time

from crewd.daemon import noticing, sweeping
from crewd.daemon.crew import Crew
from crewd.daemon.keeper import Keeper, View
from crewd.git import fetch
from crewd.git.reader import reading
from crewd.git.verdicts import Verdicts
from crewd.messages.errors import CrewdError
from crewd.model import Worktree

BACKGROUND_TIMEOUT, FOREGROUND_TIMEOUT = 120, 20
_LONGEST_BACKOFF = 3600
_TOPIC = "cannot fetch"


def _waiting(keeper: Keeper, view: View, states: tuple[str, ...]) -> list[Worktree]:
    managed = [tree for tree in view.by_id.values() if (record := keeper.record(tree.id)) and record.managed]
    merges = sweeping.merges(keeper, view, [tree for tree in managed if not tree.fault])
    return [view.by_id[id] for id, merge in merges.items() if merge.state in states and view.by_id[id].head]


def fetch_base(crew: Crew, keeper: Keeper, timeout: float) -> None:
    view = noticing.notice(crew, keeper)
    if not (
        view and keeper.settings.gc.fetch and view.base.remotes and _waiting(keeper, view, ("unmerged", "unknown"))
    ):
        keeper.warn(_TOPIC)
        return
    if not keeper.fetch_lock.acquire(timeout=timeout):
        return
    try:
        failures = []
        for remote, branch in view.base.remotes.items():
            guess = "" if keeper.settings.base else min(view.base.branches)
            try:
                fetch.fetch(view.repo, remote, branch, guess, timeout, crew.stopping)
            except CrewdError as error:
                failures.append(f"{remote}: {error}")
        offline = len(failures) == len(view.base.remotes)
        keeper.fetch_failures = keeper.fetch_failures + 1 if offline else 0
        backoff = keeper.settings.gc.interval * (2 ** min(keeper.fetch_failures, 12) - 1)
        keeper.fetch_after = time.monotonic() + min(backoff, _LONGEST_BACKOFF)
        if not crew.stopping.is_set():
            keeper.warn(_TOPIC, "; ".join(failures))
        if not offline and (view := noticing.notice(crew, keeper)):
            _complete_partial_clone(crew, keeper, view)
    finally:
        keeper.fetch_lock.release()


def _complete_partial_clone(crew: Crew, keeper: Keeper, view: View) -> None:
    """Sweeps stay off the network. Running the same proof here, online, fetches just the objects that it reads."""
    with reading(view.repo) as reader:
        partial = any(key.endswith((".promisor", ".partialclone")) for key in reader.config)
    if partial and (unknown := _waiting(keeper, view, ("unknown",))):
        with reading(view.repo, online=True) as reader:
            Verdicts(view.repo, online=True).of(reader, view.base, unknown)
        crew.sweeps.add(keeper.path)
