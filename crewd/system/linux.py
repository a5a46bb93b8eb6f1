"""Linux's side of the seam. Imported on the client's hot path, so heavy imports wait."""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    import socket
    from collections.abc import Iterator

assert sys.platform == "linux"

_PR_SET_CHILD_SUBREAPER = 36
_AT_FDCWD, _RENAME_EXCHANGE = -100, 2
_M_ARENA_MAX = -8
_STATE, _PARENT, _START = 0, 1, 19


def socket_address(folder: str, name: str) -> str:
    path = os.path.join(folder, name)
    if len(os.fsencode(path)) < 108:
        return path
    return f"/proc/self/fd/{os.open(folder, os.O_PATH)}/{name}"


def _peer(connection: socket.socket) -> memoryview:
    """`struct ucred`: the process, user and group at the other end."""
    import socket

    return memoryview(connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)).cast("I")


def peer_pid(connection: socket.socket) -> int:
    return _peer(connection)[0]


def peer_uid(connection: socket.socket) -> int:
    return _peer(connection)[1]


def _pids() -> list[int]:
    return [int(name) for name in os.listdir("/proc") if name.isdigit()]


def _read(pid: int, name: str) -> bytes:
    try:
        with open(f"/proc/{pid}/{name}", "rb", buffering=0) as file:
            return file.read(8192)
    except OSError:
        return b""


def _stat(pid: int) -> list[bytes]:
    return _read(pid, "stat").rpartition(b")")[2].split()


def is_alive(pid: int, start: str | None) -> bool:
    """False only when the process that had this id and start time is provably gone."""
    if start and not start.isdigit():
        return True  # a date: it was written on a Mac, whose processes cannot be seen from here
    if not _stat(pid) and _exists(pid):
        return True  # /proc hides it
    if _runs_since(pid, start):
        return True
    # An agent in a container wrote down the id that it has in there.
    return any(_runs_since(other, start) and pid in _inner_ids(other) for other in _pids())


def _runs_since(pid: int, start: str | None) -> bool:
    fields = _stat(pid)
    return bool(fields) and fields[_STATE] != b"Z" and (not start or fields[_START] == start.encode())


def _exists(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except PermissionError:
        return True
    except (ProcessLookupError, OverflowError):
        return False
    return True


def _inner_ids(pid: int) -> list[int]:
    return [int(n) for n in _read(pid, "status").partition(b"NSpid:")[2].partition(b"\n")[0].split()[1:]]


def process_name(pid: int) -> str:
    return os.fsdecode(_read(pid, "comm")).removesuffix("\n") or "a process"


def lock_holder(file: str) -> int | None:
    """The process that has `file` locked (0 if its id is hidden), or None. Looking does not take the lock."""
    try:
        inode = os.stat(file).st_ino
    except FileNotFoundError:
        return None
    with open("/proc/locks") as locks:
        for line in locks:
            *_, pid, place, _start, _end = line.split()
            # By inode alone: on btrfs and overlayfs, this list and stat disagree about the device.
            if "->" not in line and place.endswith(f":{inode}"):
                return max(0, int(pid))
    return None


def paths_in_use() -> Iterator[tuple[int, str]]:
    """Every other process's working directory, program and open files, as far as we may look."""
    for pid in _pids():
        if pid == os.getpid():
            continue
        try:
            yield pid, os.readlink(f"/proc/{pid}/cwd")
            links = ["exe", *(f"fd/{number}" for number in os.listdir(f"/proc/{pid}/fd"))]
        except OSError:
            continue
        for link in links:
            try:
                yield pid, os.readlink(f"/proc/{pid}/{link}")
            except OSError:
                continue


def adopt_orphans() -> None:
    """Keep daemonised grandchildren below this process, where `descendants` finds them."""
    import ctypes

    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def descendants() -> list[int]:
    children: dict[int, list[int]] = {}
    for pid in _pids():
        if fields := _stat(pid):
            children.setdefault(int(fields[_PARENT]), []).append(pid)
    found = children.pop(os.getpid(), [])
    for pid in found:
        found += children.pop(pid, [])
    return found


def mount_points() -> set[str]:
    with open("/proc/self/mounts", "rb") as mounts:
        return {os.fsdecode(line.split(b" ")[1].decode("unicode_escape").encode("latin-1")) for line in mounts}


def create_whole(folder_fd: int, name: str, source_fd: int, mode: int) -> None:
    """Copy into a new file that appears complete or not at all. An existing name is an error."""
    from crewd.system import portable

    try:
        draft = os.open(".", os.O_TMPFILE | os.O_WRONLY, 0o600, dir_fd=folder_fd)
    except OSError:  # NFS and most FUSE filesystems have no unnamed files
        portable.create_exclusive(folder_fd, name, source_fd, mode)
        return
    try:
        portable.fill(draft, source_fd, mode)
        os.link(f"/proc/self/fd/{draft}", name, dst_dir_fd=folder_fd)
    finally:
        os.close(draft)


def exchange(one: str, other: str) -> bool:
    """Swap two paths in one step. False where the filesystem or C library cannot."""
    import ctypes

    call = getattr(ctypes.CDLL(None), "renameat2", None)
    return call is not None and call(_AT_FDCWD, os.fsencode(one), _AT_FDCWD, os.fsencode(other), _RENAME_EXCHANGE) == 0


def shrink_heap() -> None:
    """glibc gives threads heaps of their own and keeps what they free, so a daemon would creep upwards."""
    import ctypes

    libc = ctypes.pythonapi  # the whole process's symbols, loaded once
    if hasattr(libc, "malloc_trim"):
        libc.mallopt(_M_ARENA_MAX, 1)
        libc.malloc_trim(0)
