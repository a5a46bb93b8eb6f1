"""macOS's side of the seam. Imported on the client's hot path, so heavy imports wait."""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    import socket
    from collections.abc import Callable, Iterator
    from typing import TypeVar

    T = TypeVar("T")

_SOL_LOCAL, _LOCAL_PEERCRED, _LOCAL_PEERPID, _XUCRED_SIZE = 0, 1, 2, 76
_CS_DARWIN_USER_TEMP_DIR = 65537
_RENAME_SWAP = 2
_DAY = 86400
_ATTEMPTS = 3


def socket_address(folder: str, name: str) -> str:
    path = os.path.join(folder, name)
    if len(os.fsencode(path)) < 104:
        return path
    import hashlib

    digest = hashlib.sha256(os.fsencode(folder)).hexdigest()[:12]
    alias = os.path.join(str(os.confstr(_CS_DARWIN_USER_TEMP_DIR)), f"crewd-{digest}")
    if not os.path.islink(alias):
        os.symlink(folder, alias)
    return os.path.join(alias, name)


def peer_pid(connection: socket.socket) -> int:
    return connection.getsockopt(_SOL_LOCAL, _LOCAL_PEERPID)


def peer_uid(connection: socket.socket) -> int:
    return int.from_bytes(connection.getsockopt(_SOL_LOCAL, _LOCAL_PEERCRED, _XUCRED_SIZE)[4:8], sys.byteorder)


def _ask(question: Callable[[], T], about: str) -> T:
    """Call psutil, which raises more than its own errors when a process changes as it looks. Those pass."""
    failure = None
    for _ in range(_ATTEMPTS):
        try:
            return question()
        except (OSError, RuntimeError, SystemError) as error:
            failure = error
    raise OSError(f"macOS did not tell {about}: {failure}")


def is_alive(pid: int, start: str | None) -> bool:
    """False only when the process that had this id and start time is provably gone."""
    import calendar
    import time

    import psutil

    if start and start.isdigit():
        return True  # Linux's clock ticks: it was written in a container, whose processes a Mac cannot see
    try:
        process = psutil.Process(pid)
        if process.status() == psutil.STATUS_ZOMBIE:
            return False
        # The date names no time zone, so only a gap that no zone explains proves a reused id.
        return abs(process.create_time() - calendar.timegm(time.strptime(start or ""))) < _DAY
    except (psutil.NoSuchProcess, OverflowError):
        return False
    except (psutil.Error, ValueError, OSError, RuntimeError, SystemError):
        return True


def process_name(pid: int) -> str:
    import psutil

    try:
        return _ask(lambda: psutil.Process(pid).name(), "its name")
    except (psutil.Error, OSError):
        return "a process"


def lock_holder(file: str) -> int | None:
    """The process that has `file` locked (0 if its id is hidden), or None. Looking does not take the lock."""
    import fcntl
    import struct

    layout = "qqihh"  # struct flock: start, length, pid, type, whence
    try:
        with open(file, "rb") as opened:
            # The kernel keeps flock's locks in the same list as fcntl's, with -1 for their process.
            answer = fcntl.fcntl(opened, fcntl.F_GETLK, struct.pack(layout, 0, 0, 0, fcntl.F_WRLCK, os.SEEK_SET))
    except FileNotFoundError:
        return None
    _, _, pid, kind, _ = struct.unpack(layout, answer)
    return None if kind == fcntl.F_UNLCK else max(0, int(pid))


def paths_in_use() -> Iterator[tuple[int, str]]:
    """Every other process's working directory, program and open files, as far as we may look."""
    import psutil

    for pid in _ask(psutil.pids, "which processes run"):
        if pid != os.getpid():
            yield from ((pid, path) for path in _paths_of(pid))


def _paths_of(pid: int) -> list[str]:
    import contextlib

    import psutil

    try:
        process = _ask(lambda: psutil.Process(pid), f"about process {pid}")
        found = [_ask(process.cwd, f"where process {pid} works")]
    except psutil.Error:  # it has ended, or is another user's
        return []
    # Some processes never give these up. Failing on them would keep every worktree for as long as they run.
    with contextlib.suppress(psutil.Error, OSError):
        found += [file.path for file in _ask(process.open_files, "its files")]
    with contextlib.suppress(psutil.Error, OSError):
        found.append(_ask(process.exe, "its program"))
    return found


def adopt_orphans() -> None:
    """macOS has no subreaper: a process that leaves both its group and its parent is out of reach."""


def descendants() -> list[int]:
    import psutil

    try:
        return [child.pid for child in _ask(lambda: psutil.Process().children(recursive=True), "our children")]
    except (psutil.Error, OSError):
        return []  # the caller still ends the process group, and asks again


def mount_points() -> set[str]:
    import psutil

    return {partition.mountpoint for partition in _ask(lambda: psutil.disk_partitions(all=True), "what is mounted")}


def create_whole(folder_fd: int, name: str, source_fd: int, mode: int) -> None:
    from crewd.system import portable

    portable.create_exclusive(folder_fd, name, source_fd, mode)


def exchange(one: str, other: str) -> bool:
    """Swap two paths in one step. False where the filesystem cannot."""
    import ctypes

    return bool(ctypes.CDLL(None).renamex_np(os.fsencode(one), os.fsencode(other), _RENAME_SWAP) == 0)


def shrink_heap() -> None:
    """macOS's allocator gives memory back by itself."""
