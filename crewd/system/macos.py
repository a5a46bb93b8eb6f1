"""macOS's side of the seam. Imported on the client's hot path, so heavy imports wait."""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    import socket
    from collections.abc import Iterator

CLONE_TREE = ("cp", "-c", "-R", "-p", "--")
_SOL_LOCAL, _LOCAL_PEERCRED, _XUCRED_SIZE = 0, 1, 76
_CS_DARWIN_USER_TEMP_DIR = 65537
_RENAME_SWAP = 2
_DAY = 86400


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


def peer_uid(connection: socket.socket) -> int:
    return int.from_bytes(connection.getsockopt(_SOL_LOCAL, _LOCAL_PEERCRED, _XUCRED_SIZE)[4:8], sys.byteorder)


def is_alive(pid: int, start: str | None) -> bool:
    """False only when the process that had this id and start time is provably gone."""
    import calendar
    import time

    import psutil

    try:
        process = psutil.Process(pid)
        if process.status() == psutil.STATUS_ZOMBIE:
            return False
        # The date names no time zone, so only a gap that no zone explains proves a reused id.
        return abs(process.create_time() - calendar.timegm(time.strptime(start or ""))) < _DAY
    except (psutil.NoSuchProcess, OverflowError):
        return False
    except (psutil.AccessDenied, ValueError):
        return True


def paths_in_use() -> Iterator[tuple[int, str]]:
    """Every other process's working directory, program and open files, as far as we may look."""
    import psutil

    for pid in psutil.pids():
        if pid == os.getpid():
            continue
        try:
            process = psutil.Process(pid)
            yield pid, process.cwd()
            yield from ((pid, file.path) for file in process.open_files())
            yield pid, process.exe()
        except psutil.Error:
            continue


def adopt_orphans() -> None:
    """macOS has no subreaper: a process that leaves both its group and its parent is out of reach."""


def descendants() -> list[int]:
    import psutil

    return [child.pid for child in psutil.Process().children(recursive=True)]


def mount_points() -> set[str]:
    import psutil

    return {partition.mountpoint for partition in psutil.disk_partitions(all=True)}


def create_whole(folder_fd: int, name: str, source_fd: int, mode: int) -> None:
    from crewd.system import portable

    portable.create_exclusive(folder_fd, name, source_fd, mode)


def exchange(one: str, other: str) -> bool:
    """Swap two paths in one step. False where the filesystem cannot."""
    import ctypes

    return bool(ctypes.CDLL(None).renamex_np(os.fsencode(one), os.fsencode(other), _RENAME_SWAP) == 0)


def shrink_heap() -> None:
    """macOS's allocator gives memory back by itself."""
