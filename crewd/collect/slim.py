"""Freeing what a trash entry need not hold: at once, and at the end of `gc.keep_trash`."""

import contextlib
import os

from crewd.collect import commits, dependencies, ledger, leftovers, pool, scan, tracked_files, trash
from crewd.collect.ledger import Ledger
from crewd.collect.leftovers import Leftovers
from crewd.collect.trash import Entry, Holdings
from crewd.files import folders, paths
from crewd.messages import text
from crewd.messages.errors import CrewdError

_NAMES_SHOWN = 20


def slim(entry: Entry) -> tuple[Entry, int]:
    """Free the tracked files that a restore can write back, and the caches. Also returns the bytes freed."""
    _check_repo(entry)
    freed, rest = _free(entry)
    return trash.save(entry, stage="slim", holdings=_holdings(entry, rest)), freed


def expire(entry: Entry, configured_base: str) -> tuple[Entry | None, int]:
    """The entry goes, or all of it that is not unique. Returns what is left, and the bytes freed."""
    _check_repo(entry)
    unique_commits = commits.count_unique(entry, entry.work, configured_base, since=entry.removed_at)
    freed, rest = _free(entry)
    if not rest.unique and not unique_commits:
        return None, freed + trash.empty(entry)
    if rest.changed_dependencies:
        entry = trash.save(entry, expired=entry.expired or text.some(rest.changed_dependencies))
    before = trash.size(entry)
    for path in rest.expiring:
        with contextlib.suppress(PermissionError):
            os.unlink(f"{entry.tree}/{path}")
    for folder in sorted(folders.ancestors(rest.expiring) - {"", *entry.submodules}, reverse=True):
        with contextlib.suppress(OSError):  # it holds something else
            os.rmdir(f"{entry.tree}/{folder}")
    holdings = _holdings(entry, Leftovers(rest.unique))
    left = trash.save(entry, stage="expired", holdings=holdings, unique_commits=unique_commits)
    return left, freed + max(0, before - holdings.size)


def _check_repo(entry: Entry) -> None:
    if not os.path.isdir(entry.repo.common):
        raise CrewdError(f"the repo is no longer at {entry.repo.path}", "`crewctl add` it where it is now")
    if not entry.pool:
        raise CrewdError("it is from an earlier crewd, and could not be converted", "see `crewctl logs`")
    trash.reinstate(entry)


def _holdings(entry: Entry, rest: Leftovers) -> Holdings:
    shown = tuple(rest.unique[:_NAMES_SHOWN])
    return Holdings(trash.size(entry), shown, len(rest.unique), len(rest.expiring))


def _free(entry: Entry) -> tuple[int, Leftovers]:
    if not os.path.isdir(entry.tree):  # the state directory was deleted
        return 0, Leftovers(entry.dirty)
    pool.fill(entry.repo, entry.pool, entry.removed_at)
    checkouts = tracked_files.checkouts(entry)
    tracked = {path for checkout in checkouts for path in checkout.files}
    freed, planned = 0, ledger.read(entry)
    if planned is None:
        caches = dependencies.caches(entry.tree, folders.ancestors([*tracked, *entry.dirty]))
        planned = Ledger(tracked_files.plan(entry, checkouts), dependencies.plan(entry.tree, entry.admin, caches))
        ledger.write(entry, planned)
        freed = planned.dependencies.size
    if entry.stage == "removed":
        trash.back_up(entry)
        if planned.dependencies.parts:
            dependencies.move_out(entry.tree, planned.dependencies, paths.make_private(entry.doomed))
        freed += tracked_files.free(entry, checkouts, planned.tracked)
    with contextlib.suppress(PermissionError):  # it still counts in the entry's size
        scan.delete(entry.doomed)
    return freed, leftovers.sort(entry, planned, tracked)
