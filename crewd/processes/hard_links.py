"""Making hard links on behalf of a hook whose folders are separate mounts. Linux only.

pnpm, uv and Bun link packages from their caches. The kernel refuses a link between two mounts, even of one disk, and
they then copy. So a seccomp filter passes each link call to a thread outside the sandbox, which makes the link if
both ends are in folders that the hook may write anyway. Every other call goes back to the kernel unchanged.
"""

import _signal  # type: ignore[import-not-found]  # `signal` would pull in `enum`
import _thread
import fcntl
import os
import struct

from crewd.system import confine, seccomp
from crewd.system.libc import O_PATH, checked, libc

_NEW_LISTENER, _IGNORE_SIGNALS_ONCE_RECEIVED = 1 << 3, 1 << 5
_RECEIVE, _SEND, _SET_FLAGS = 0xC0502100, 0xC0182101, 0x40082104
_WAKE_ON_THE_SAME_CPU = _LET_THE_KERNEL_DO_IT = 1
_CALL, _REPLY = struct.Struct("=QI4xi12x6Q"), struct.Struct("=QqiI")
_OPENAT2, _RESOLVE_NO_XDEV, _RESOLVE_BENEATH = 437, 1, 8
_BENEATH = struct.pack("QQQ", O_PATH | os.O_DIRECTORY, 0, _RESOLVE_NO_XDEV | _RESOLVE_BENEATH)
_AT_FDCWD, _INT = -100 & 0xFFFFFFFF, 0xFFFFFFFF
_PATH_MAX = 4096
_MOST_OPEN_CALLERS = 128


def _intercept() -> int | None:
    """Returns the descriptor on which this process's link calls now arrive. None where the kernel cannot do that."""
    if os.uname().machine not in seccomp.MACHINES:
        return None
    program = seccomp.on_foreign_call(seccomp.ALLOW)
    for name in seccomp.calls().keys() & {"link", "linkat"}:
        program += seccomp.on_call(seccomp.calls()[name], seccomp.NOTIFY)
    seccomp.give_up_new_privileges()
    try:
        # Without the second flag, a signal would make the caller repeat a link that has been made.
        return seccomp.install(program, _NEW_LISTENER | _IGNORE_SIGNALS_ONCE_RECEIVED)
    except OSError:  # Linux before 5.19, or a container that has taken the one listener allowed
        return None


class Linker:
    def __init__(self, folders: list[str]) -> None:
        """Call this before the hook starts. The calling thread, and all that it starts, then depend on `start`."""
        self._folders = [(os.fsencode(f"{path}/"), os.open(path, O_PATH)) for path in folders]
        self._memories: dict[int, int] = {}
        self._listener: int | None = None
        self._may_start = _thread.allocate_lock()
        self._may_start.acquire()
        _thread.start_new_thread(self._serve, ())  # first, or it would inherit the filter and wait for itself
        self._listener = _intercept()

    def start(self) -> None:
        self._may_start.release()

    def _serve(self) -> None:
        self._may_start.acquire()
        if self._listener is not None:
            try:
                self._answer(self._listener)
            finally:
                os.close(self._listener)  # the hook's calls then fail, where they would have waited for ever

    def _answer(self, listener: int) -> None:
        # Both apply to this thread alone.
        _signal.pthread_sigmask(_signal.SIG_BLOCK, _signal.valid_signals())
        confine.drop_capabilities()
        libc.ioctl(listener, _SET_FLAGS, _WAKE_ON_THE_SAME_CPU)  # only a speed-up, from Linux 6.6
        linkat, blank = seccomp.calls()["linkat"], bytes(_CALL.size)
        while True:
            try:
                cookie, pid, number, *arguments = _CALL.unpack(fcntl.ioctl(listener, _RECEIVE, blank))
                if number != linkat:
                    arguments = [_AT_FDCWD, arguments[0], _AT_FDCWD, arguments[1], 0]
                flags = 0 if self._link(pid, arguments) else _LET_THE_KERNEL_DO_IT
                fcntl.ioctl(listener, _SEND, _REPLY.pack(cookie, 0, 0, flags))
            except (FileNotFoundError, InterruptedError):  # the caller was killed, or this process was stopped
                continue

    def _link(self, pid: int, arguments: list[int]) -> bool:
        if arguments[4] & _INT:  # a flag that asks to follow a symbolic link, or to link an open file
            return False
        opened = []
        try:
            source_folder, source = self._locate(pid, arguments[0], arguments[1])
            opened.append(source_folder)
            target_folder, target = self._locate(pid, arguments[2], arguments[3])
            opened.append(target_folder)
            if source.lower() == b".git":  # the worktree's is read-only, and a second name for it would not be
                return False
            os.link(source, target, src_dir_fd=source_folder, dst_dir_fd=target_folder, follow_symlinks=False)
        except (OSError, OverflowError):
            return False
        finally:
            for descriptor in opened:
                os.close(descriptor)
        return True

    def _locate(self, pid: int, base: int, address: int) -> tuple[int, bytes]:
        """A path's open parent folder, and its last part. Neither `..` nor a link leads out of a writable folder."""
        path = self._read_path(pid, address)
        if not path.startswith(b"/"):
            start = b"cwd" if base & _INT == _AT_FDCWD else b"fd/%d" % (base & _INT)
            path = os.readlink(b"/proc/%d/%s" % (pid, start)) + b"/" + path
        for prefix, folder in self._folders:
            if path.startswith(prefix):
                parent, _, name = path[len(prefix) :].rpartition(b"/")
                return checked(libc.syscall(_OPENAT2, folder, b"./" + parent, _BENEATH, len(_BENEATH))), name
        raise PermissionError

    def _read_path(self, pid: int, address: int) -> bytes:
        # A descriptor reads nothing once its process has ended or has started another program.
        if pid not in self._memories or not (data := os.pread(self._memories[pid], _PATH_MAX, address)):
            if pid in self._memories or len(self._memories) >= _MOST_OPEN_CALLERS:
                while self._memories:
                    os.close(self._memories.popitem()[1])
            self._memories[pid] = os.open(f"/proc/{pid}/mem", os.O_RDONLY)
            data = os.pread(self._memories[pid], _PATH_MAX, address)
        return data[: data.find(b"\0")]
