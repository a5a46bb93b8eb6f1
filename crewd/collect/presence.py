"""Who is in a worktree right now: processes, and Claude Code sessions."""

import functools
import os
import time
from collections.abc import Collection, Iterator

from crewd import system
from crewd.files import documents, folders, paths
from crewd.messages.errors import UsageError
from crewd.model import Reason


@functools.lru_cache(1)
def _shared_scan(_period: float) -> list[tuple[int, str]]:
    return list(system.paths_in_use())


def occupants(trees: Collection[str], *, for_show: bool = False) -> dict[str, Reason]:
    """The `trees` that are in use, and by whom. `for_show` lets the repos of one timed pass share a scan."""
    found: dict[str, Reason] = {}
    if not trees:
        return found
    wanted, shared = set(trees), os.path.commonpath(list(trees))

    def holders(path: str) -> Iterator[str]:
        while path.startswith(shared) and path != "/":
            if path in wanted and path not in found:
                yield path
            path = os.path.dirname(path)

    for pid, cwd in _sessions():
        if cwd is None:
            doubt = Reason("unknown", f"the record of the Claude Code session with pid {pid} cannot be read")
            return dict.fromkeys(trees, doubt)
        found |= {tree: Reason("in_use", f"a Claude Code session (pid {pid}) is in it") for tree in holders(cwd)}
    for pid, path in _shared_scan(time.monotonic() // 2) if for_show else system.paths_in_use():
        if path.startswith(shared):
            found |= {tree: Reason("in_use", f"{_name(pid)} (pid {pid}) is using it") for tree in holders(path)}
    return found


def _name(pid: int) -> str:
    import psutil  # rarely needed, and slow to import

    try:
        return psutil.Process(pid).name()
    except psutil.Error:
        return "a process"


def _sessions() -> Iterator[tuple[int, str | None]]:
    """Live sessions with their directories; None where a live one's record is unreadable."""
    for file in folders.children(paths.claude("sessions")):
        stem, extension = os.path.splitext(os.path.basename(file))
        if extension != ".json":
            continue
        try:
            record = documents.parse_json(documents.read_bytes(file) or b"", file)
            start = record.get("procStart")
            pid, start, cwd = int(record["pid"]), start and str(start), os.path.realpath(record["cwd"])
        except (UsageError, AttributeError, LookupError, TypeError, ValueError, OverflowError):
            pid, start, cwd = int(stem) if stem.isascii() and stem.isdigit() else 0, None, None
        if pid > 0 and system.is_alive(pid, start) and (cwd or os.path.exists(file)):
            yield pid, cwd
