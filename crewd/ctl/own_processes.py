"""The processes that are in a worktree only because `crewctl done` was typed there."""

import contextlib
import os
import stat

import psutil


def pids() -> list[int]:
    """This process, those above it, and the rest of its pipeline."""
    this = psutil.Process()
    above = this.parents()
    beside = above[0].children() if above else []
    return [this.pid, *(process.pid for process in above), *_readers(this.pid, [process.pid for process in beside])]


def _readers(writer: int, candidates: list[int]) -> list[int]:
    """Those that read the writer's output, as `tail` does in `crewctl done | tail`. Only /proc tells."""
    output = _pipe(writer, 1)
    reader = next((pid for pid in candidates if output and _pipe(pid, 0) == output), None)
    if reader is None:
        return []
    return [reader, *_readers(reader, [pid for pid in candidates if pid != reader])]


def _pipe(pid: int, descriptor: int) -> int | None:
    with contextlib.suppress(OSError):
        found = os.stat(f"/proc/{pid}/fd/{descriptor}")
        if stat.S_ISFIFO(found.st_mode):
            return found.st_ino
    return None
