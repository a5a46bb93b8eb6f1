"""Landlock and seccomp, applied to the calling process and all that it starts. Linux only."""

import ctypes
import errno
import os
import stat
import struct
import sys

from crewd.system import seccomp
from crewd.system.libc import O_PATH, checked, libc

TRUNCATE_ABI, SCOPE_ABI, UNIX_SOCKET_ABI = 3, 6, 9
OLDEST_ABI = 2  # the first that lets a file be renamed across folders

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_DIR = 1, 2, 4, 8
_MAKE_DEVICES, _TRUNCATE, _RESOLVE_UNIX = 1 << 6 | 1 << 11, 1 << 14, 1 << 16
_FILE_RIGHTS = _EXECUTE | _WRITE_FILE | _READ_FILE | _TRUNCATE | _RESOLVE_UNIX
_SCOPE_SOCKETS_AND_SIGNALS = 3
_CAPABILITY_VERSION = 0x20080522

_IO_URING_SETUP, _OPENAT2 = 425, 437
_AF_UNIX, _SOCK_DGRAM, _SOCK_RAW = 1, 2, 3


def abi() -> int:
    """The kernel's Landlock version; 0 when it has none."""
    return max(0, int(libc.syscall(_CREATE_RULESET, None, ctypes.c_size_t(0), 1))) if sys.platform == "linux" else 0


def apply(version: int, read: list[str], write: list[str], unix_sockets: bool, network: bool) -> None:
    """With no `write` paths, files are left to another sandbox and only sockets and signals are confined."""
    seccomp.give_up_new_privileges()
    if write or version >= SCOPE_ABI:
        _landlock(version, read, write)
    if write:
        drop_capabilities()
    truncation = not write or version >= TRUNCATE_ABI
    if not (unix_sockets and network and truncation):
        _restrict_calls(unix_sockets, network, truncation)


def drop_capabilities() -> None:
    """Root's would reach past Landlock, into other processes' environments for one."""
    checked(libc.capset(struct.pack("Ii", _CAPABILITY_VERSION, 0), bytes(24)))


def _landlock(version: int, read: list[str], write: list[str]) -> None:
    handled = (1 << 14) - 1
    if version >= TRUNCATE_ABI:
        handled |= _TRUNCATE
    if version >= UNIX_SOCKET_ABI:
        handled |= _RESOLVE_UNIX
    scoped = _SCOPE_SOCKETS_AND_SIGNALS if version >= SCOPE_ABI else 0
    attributes = struct.pack("QQQ", handled if write else 0, 0, scoped)
    ruleset = checked(libc.syscall(_CREATE_RULESET, attributes, ctypes.c_size_t(len(attributes)), 0))
    for granted, rights in (read, _EXECUTE | _READ_FILE | _READ_DIR), (write, handled & ~_MAKE_DEVICES):
        for path in granted:
            try:
                descriptor = os.open(path, O_PATH)
            except OSError:
                continue
            allowed = rights if stat.S_ISDIR(os.fstat(descriptor).st_mode) else rights & _FILE_RIGHTS
            checked(libc.syscall(_ADD_RULE, ruleset, 1, struct.pack("=Qi", allowed, descriptor), 0))
            os.close(descriptor)
    checked(libc.syscall(_RESTRICT_SELF, ruleset, 0))
    os.close(ruleset)


def _restrict_calls(unix_sockets: bool, network: bool, truncation: bool) -> None:
    calls = seccomp.calls()
    # Other system call tables and io_uring would be ways round the rules below.
    program = seccomp.on_foreign_call(seccomp.FAIL | errno.ENOSYS)
    program += seccomp.on_call(_IO_URING_SETUP, seccomp.FAIL | errno.ENOSYS)
    if not unix_sockets:
        program += seccomp.deny_if(calls["socket"], 0, 0xFFFFFFFF, _AF_UNIX)
        # One end of a datagram pair can still send to any path.
        for kind in _SOCK_DGRAM, _SOCK_RAW:
            program += seccomp.deny_if(calls["socketpair"], 1, 0xF, kind)
    if not network:
        program += seccomp.deny_if(calls["socket"], 0, 0xFFFFFFFF, _AF_UNIX, equal=False)
    if not truncation:
        program += seccomp.on_call(calls["truncate"], seccomp.FAIL | errno.EACCES)
        program += seccomp.on_call(_OPENAT2, seccomp.FAIL | errno.ENOSYS)
        # Opening a file with O_TRUNC empties it, even without asking to write.
        for name, flags_argument in ("openat", 2), ("open", 1):
            if name in calls:
                for access in os.O_RDONLY, os.O_ACCMODE:
                    mask = os.O_ACCMODE | os.O_TRUNC
                    program += seccomp.deny_if(calls[name], flags_argument, mask, access | os.O_TRUNC)
    seccomp.install(program)
