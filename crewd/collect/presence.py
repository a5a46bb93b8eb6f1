"""Who is in a worktree right now: processes, and agents' sessions."""

import contextlib
import os
from collections.abc import Collection, Iterator
from typing import Literal

from msgspec import Struct

from crewd import system
from crewd.files import paths
from crewd.messages import text
from crewd.model import Reason
from crewd.tools.table import TOOLS

_OWN_PROGRAMS = ("git", "find")


class Occupant(Struct, frozen=True):
    kind: Literal["process", "session", "unplaced session"]
    """A process was seen there. A session's pid comes from a file, so it must never be sent a signal."""
    pid: int
    """0 for a session whose tool does not say."""
    name: str

    def with_pid(self, words: str) -> str:
        return f"{words} (pid {self.pid})" if self.pid else words


_shared_scan: list[tuple[int, str]] | None = None


@contextlib.contextmanager
def one_scan() -> Iterator[None]:
    """Scan the processes once for every question inside. Only for a forecast: a removal needs a fresh answer."""
    global _shared_scan
    _shared_scan = list(system.paths_in_use())
    try:
        yield
    finally:
        _shared_scan = None


def occupants(trees: Collection[str], *, leave_out: Collection[int] = ()) -> dict[str, Reason]:
    """The `trees` that are in use, and by whom."""
    return {tree: _reason(found) for tree, found in everyone_in(trees, leave_out=leave_out).items()}


def _reason(found: list[Occupant]) -> Reason:
    first = found[0]
    if first.kind == "unplaced session":
        return Reason("unknown", first.with_pid(f"the record of a live {first.name} session") + " cannot be read")
    if first.kind == "session":
        return Reason("in_use", first.with_pid(f"a {first.name} session") + " is in it")
    names = [process.with_pid(process.name) for process in found]
    return Reason("in_use", f"{text.some(names, 4)} {'is' if len(names) == 1 else 'are'} using it")


def everyone_in(trees: Collection[str], *, leave_out: Collection[int] = ()) -> dict[str, list[Occupant]]:
    """The occupants of each of the `trees` that has any, sessions first. `leave_out` has pids that do not count."""
    found: dict[str, dict[object, Occupant]] = {}
    if not trees:
        return {}
    wanted, shared = set(trees), os.path.commonpath(list(trees))

    def around(path: str) -> Iterator[str]:
        while path.startswith(shared) and path != "/":
            if path in wanted:
                yield path
            path = os.path.dirname(path)

    for session, folder in _sessions(trees):
        if session.pid not in leave_out:
            for tree in around(folder) if folder else trees:
                found.setdefault(tree, {})[session] = session
    for pid, path in _shared_scan or system.paths_in_use():
        if path.startswith(shared) and pid not in leave_out:
            for tree in around(path):
                if pid not in found.get(tree, {}) and (process := _process(pid)):
                    found.setdefault(tree, {})[pid] = process
    return {tree: list(inside.values()) for tree, inside in found.items()}


def _sessions(trees: Collection[str]) -> Iterator[tuple[Occupant, str | None]]:
    for tool in TOOLS:
        for session in tool.sessions(trees) if tool.sessions else ():
            try:
                folder = paths.real(session.folder) if session.folder else None
            except ValueError:  # no file can have that name
                folder = None
            yield Occupant("session" if folder else "unplaced session", session.pid, tool.name), folder


def _process(pid: int) -> Occupant | None:
    """None if it has ended since, or is one of this process's own looks at the worktree."""
    import psutil  # rarely needed, and slow to import

    try:
        process = psutil.Process(pid)
        is_child = process.ppid() == os.getpid()
        # Until a child has started its program, it is a copy of this process, with all of its open folders.
        if is_child and (process.cmdline() in ([], psutil.Process().cmdline()) or process.name() in _OWN_PROGRAMS):
            return None
    except psutil.NoSuchProcess:
        return None
    except (psutil.Error, OSError):
        pass
    return Occupant("process", pid, system.process_name(pid)) if system.is_alive(pid, None) else None
