"""What each preparation left in a worktree, so that it can be told from people's work.

A receipt is a file in the admin directory. It holds times, a few names and a few digests: writing it walks nothing.
"""

import contextlib
import hashlib
import os
import stat
import threading
import time
from collections.abc import Collection, Iterable, Sequence

from msgspec import Struct

from crewd.collect import hook_outputs
from crewd.files import folders, paths
from crewd.git import status
from crewd.git.locate import pointer
from crewd.messages.errors import CrewdError
from crewd.model import Worktree
from crewd.store import versioned

_FILE = "crewd-receipt.json"
_RUNS_KEPT = 20
_MOST_DIGESTS, _MOST_BYTES_DIGESTED = 100, 4_000_000
_MOST_SIGHTINGS = 20_000
_NEW_FOR = 10**9
_CLOCK_TICK = 10**7
"""Files get their times from a clock that may be this many nanoseconds behind."""
_sightings_lock = threading.Lock()


class Before(Struct, frozen=True):
    at: int
    """Nanoseconds, like every time here."""
    theirs: list[str]
    """Files and folders that already held someone's work. Whatever the hook adds to them, they stay theirs."""


class Run(Struct, frozen=True):
    began: int
    ended: int
    ran_commands: bool
    theirs: list[str]
    named: list[str]
    """What the commands say that they write."""
    placed: dict[str, int]
    """What crewd itself put there, each with the time by which it had."""


class Receipt(Struct, frozen=True):
    runs: list[Run] = []
    digests: dict[str, str] = {}
    """For a few small files, so that they are still known after a backup or `touch` has changed their times."""


class _Sightings(Struct):
    first_seen_in: dict[str, int] = {}
    """A digest of a file's path and content, and when the first worktree to have it was first prepared."""


def read(admin: str) -> Receipt:
    return versioned.read(f"{admin}/{_FILE}", Receipt) or Receipt()


def before(worktree: Worktree) -> Before:
    """Call just before a preparation. It never fails: in doubt, everything counts as someone's work."""
    try:
        theirs = _someones_work(worktree)
    except (CrewdError, OSError):
        theirs = [""]
    return Before(time.time_ns() - _CLOCK_TICK, theirs)


def _someones_work(worktree: Worktree) -> list[str]:
    tree, admin = worktree.path, worktree.admin
    checked_out = os.stat(f"{admin}/index").st_mtime_ns
    if time.time_ns() - checked_out < _NEW_FOR and not os.path.exists(f"{admin}/{_FILE}"):
        # `git status` would read every file of so new a checkout, and take longer than a warm spare does.
        names = folders.listing(tree)
        return [name for name, entry in names.items() if entry.stat(follow_symlinks=False).st_ctime_ns > checked_out]
    changed, ignored = status.uncommitted_and_ignored(admin, tree)
    found = changed + ignored
    hooks_folders = {path for run in read(admin).runs for path in (*run.named, *run.placed) if path not in run.theirs}
    found = [path for path in found if path not in hooks_folders or not os.path.isdir(f"{tree}/{path}")]
    return sorted(set(found) - left_by_preparation(tree, admin, found))


def write(
    worktree: Worktree,
    before: Before,
    *,
    commands: Sequence[str] = (),
    workdir: str = "",
    copied: Collection[str] = (),
    copied_at: int = 0,
    handed_over: Collection[str] = (),
) -> None:
    """Call after a preparation, whatever its outcome. It never fails: with no receipt, more is kept.

    `commands` ran in `workdir`, or a spare stood in for them and its outputs were `handed_over`. `copied_at` is
    `time.time_ns()` when the copying had ended.
    """
    ended, tree, file = time.time_ns(), worktree.path, f"{worktree.admin}/{_FILE}"
    with contextlib.suppress(CrewdError, OSError):
        named = hook_outputs.named(tree, workdir, commands) if commands else []
        placed = dict.fromkeys(copied, copied_at) | dict.fromkeys(handed_over, ended)
        run = Run(before.at, ended, bool(commands), before.theirs, named, placed)
        earlier = read(worktree.admin)
        receipt = Receipt([*earlier.runs[1 - _RUNS_KEPT :], run], earlier.digests | _digests(tree, run))
        if os.path.exists(f"{worktree.admin}/gitdir"):  # writing would make a removed worktree's folder again
            versioned.write(file, receipt, durable=False)
            # An edit made as soon as the worktree is ready must not get a time inside the run.
            while os.stat(file).st_mtime_ns <= ended and time.time_ns() < ended + _CLOCK_TICK:
                time.sleep(0.001)
                os.utime(file)


def _digests(tree: str, run: Run) -> dict[str, str]:
    found, room = {}, _MOST_BYTES_DIGESTED
    for path in [*run.named, *run.placed][:_MOST_DIGESTS]:
        with contextlib.suppress(OSError):
            about = os.lstat(f"{tree}/{path}")
            if stat.S_ISREG(about.st_mode) and about.st_size <= room and _left_by(run, path, about.st_ctime_ns):
                room -= about.st_size
                digest = _digest(tree, path)
                if os.lstat(f"{tree}/{path}").st_ctime_ns == about.st_ctime_ns:
                    found[path] = digest
    return found


def _digest(tree: str, path: str) -> str:
    with open(f"{tree}/{path}", "rb") as file:
        start = os.fsencode(f"{path}\0{os.fstat(file.fileno()).st_mode}\0")
        return hashlib.file_digest(file, lambda: hashlib.sha256(start)).hexdigest()[:32]


def _during(run: Run, path: str, changed: int) -> bool:
    return run.ran_commands and run.began <= changed <= run.ended and not folders.is_under(path, run.theirs)


def _left_by(run: Run, path: str, changed: int) -> bool:
    if any(changed <= run.placed.get(place, 0) for place in (path, *folders.ancestors([path]))):
        return not folders.is_under(path, run.theirs)
    return _during(run, path, changed) and folders.is_under(path, run.named)


def left_by_preparation(tree: str, admin: str, candidates: Iterable[str]) -> set[str]:
    """Those of the files that crewd copied or the hook wrote, and that nobody has touched since."""
    receipt = read(admin)
    found: set[str] = set()
    unexplained: dict[str, tuple[str, int]] = {}
    for path in candidates if receipt.runs else ():
        with contextlib.suppress(OSError):
            about = os.lstat(f"{tree}/{path}")
            if stat.S_ISDIR(about.st_mode):
                continue
            if any(_left_by(run, path, about.st_ctime_ns) for run in receipt.runs):
                found.add(path)
            elif not stat.S_ISREG(about.st_mode):
                continue
            elif path in receipt.digests and receipt.digests[path] == _digest(tree, path):
                found.add(path)
            elif any(_during(run, path, about.st_ctime_ns) for run in receipt.runs):
                unexplained[path] = _digest(tree, path), receipt.runs[0].began
    return found | _seen_in_another_worktree(admin, unexplained)


def _seen_in_another_worktree(admin: str, files: dict[str, tuple[str, int]]) -> set[str]:
    """A code generator names nothing, but it writes the same bytes to the same path in every worktree."""
    if not files:
        return set()
    store = paths.state("generated", f"{paths.slug(pointer(f'{admin}/commondir') or admin)}.json")
    with _sightings_lock:
        known = (versioned.read(store, _Sightings) or _Sightings()).first_seen_in
        found = {path for path, (digest, began) in files.items() if known.get(digest, began) != began}
        # Zero stands for "in more than one", so that the first worktree gains from the second too.
        news = {digest: 0 if path in found else began for path, (digest, began) in files.items()}
        if not news.items() <= known.items():
            with contextlib.suppress(OSError):
                versioned.write(store, _Sightings(dict([*(known | news).items()][-_MOST_SIGHTINGS:])), durable=False)
    return found
