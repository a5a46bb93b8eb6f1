"""Landlock and seccomp, applied to the calling process and all that it starts. Linux only."""

import ctypes
import errno
import os
import stat
import struct
import sys

TRUNCATE_ABI, SCOPE_ABI, UNIX_SOCKET_ABI = 3, 6, 9
OLDEST_ABI = 2  # the first that lets a file be renamed across folders

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_DIR = 1, 2, 4, 8
_MAKE_DEVICES, _TRUNCATE, _RESOLVE_UNIX = 1 << 6 | 1 << 11, 1 << 14, 1 << 16
_FILE_RIGHTS = _EXECUTE | _WRITE_FILE | _READ_FILE | _TRUNCATE | _RESOLVE_UNIX
_SCOPE_SOCKETS_AND_SIGNALS = 3
_PR_SET_SECCOMP, _PR_SET_NO_NEW_PRIVS, _SECCOMP_MODE_FILTER = 22, 38, 2
_CAPABILITY_VERSION = 0x20080522
_O_PATH = 0o10000000  # `os` has it only on Linux, and this file is type-checked for macOS too

# Audit architecture, then socket, socketpair, truncate, openat and (where it exists) open.
MACHINES = {"x86_64": (0xC000003E, 41, 53, 76, 257, 2), "aarch64": (0xC00000B7, 198, 199, 45, 56, None)}
_IO_URING_SETUP, _OPENAT2, _X32_BIT = 425, 437, 0x40000000
_AF_UNIX, _SOCK_DGRAM, _SOCK_RAW = 1, 2, 3
_LOAD, _AND, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x06
_ALLOW, _FAIL = 0x7FFF0000, 0x50000

_Instruction = tuple[int, int, int, int]
_libc = ctypes.CDLL(None, use_errno=True)


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def abi() -> int:
    """The kernel's Landlock version; 0 when it has none."""
    return max(0, int(_libc.syscall(_CREATE_RULESET, None, ctypes.c_size_t(0), 1))) if sys.platform == "linux" else 0


def apply(version: int, read: list[str], write: list[str], unix_sockets: bool, network: bool) -> None:
    """With no `write` paths, files are left to another sandbox and only sockets and signals are confined."""
    _checked(_libc.prctl(_PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
    if write or version >= SCOPE_ABI:
        _landlock(version, read, write)
    if write:
        _drop_capabilities()
    truncation = not write or version >= TRUNCATE_ABI
    if not (unix_sockets and network and truncation):
        _seccomp(unix_sockets, network, truncation)


def _drop_capabilities() -> None:
    """Root's would reach past Landlock, into other processes' environments for one."""
    _checked(_libc.capset(struct.pack("Ii", _CAPABILITY_VERSION, 0), bytes(24)))


def _landlock(version: int, read: list[str], write: list[str]) -> None:
    handled = (1 << 14) - 1 | _TRUNCATE * (version >= TRUNCATE_ABI) | _RESOLVE_UNIX * (version >= UNIX_SOCKET_ABI)
    attributes = struct.pack("QQQ", handled if write else 0, 0, _SCOPE_SOCKETS_AND_SIGNALS * (version >= SCOPE_ABI))
    ruleset = _checked(_libc.syscall(_CREATE_RULESET, attributes, ctypes.c_size_t(len(attributes)), 0))
    for granted, rights in (read, _EXECUTE | _READ_FILE | _READ_DIR), (write, handled & ~_MAKE_DEVICES):
        for path in granted:
            try:
                descriptor = os.open(path, _O_PATH)
            except OSError:
                continue
            allowed = rights if stat.S_ISDIR(os.fstat(descriptor).st_mode) else rights & _FILE_RIGHTS
            _checked(_libc.syscall(_ADD_RULE, ruleset, 1, struct.pack("=Qi", allowed, descriptor), 0))
            os.close(descriptor)
    _checked(_libc.syscall(_RESTRICT_SELF, ruleset, 0))
    os.close(ruleset)


def _fail(call: int, error: int) -> list[_Instruction]:
    return [(_LOAD, 0, 0, 0), (_IF_EQUAL, 0, 1, call), (_RETURN, 0, 0, _FAIL | error)]


def _fail_if(call: int, argument: int, mask: int, value: int, *, equal: bool = True) -> list[_Instruction]:
    return [
        (_LOAD, 0, 0, 0),
        (_IF_EQUAL, 0, 4, call),
        (_LOAD, 0, 0, 16 + 8 * argument),
        (_AND, 0, 0, mask),
        (_IF_EQUAL, int(not equal), int(equal), value),
        (_RETURN, 0, 0, _FAIL | errno.EACCES),
    ]


def _seccomp(unix_sockets: bool, network: bool, truncation: bool) -> None:
    architecture, socket, socketpair, truncate, openat, old_open = MACHINES[os.uname().machine]
    absent = (_RETURN, 0, 0, _FAIL | errno.ENOSYS)
    # Other system call tables and io_uring would be ways round the rules below.
    program = [(_LOAD, 0, 0, 4), (_IF_EQUAL, 1, 0, architecture), absent]
    program += [(_LOAD, 0, 0, 0), (_IF_AT_LEAST, 0, 1, _X32_BIT), absent, *_fail(_IO_URING_SETUP, errno.ENOSYS)]
    if not unix_sockets:
        program += _fail_if(socket, 0, 0xFFFFFFFF, _AF_UNIX)
        # One end of a datagram pair can still send to any path.
        program += _fail_if(socketpair, 1, 0xF, _SOCK_DGRAM) + _fail_if(socketpair, 1, 0xF, _SOCK_RAW)
    if not network:
        program += _fail_if(socket, 0, 0xFFFFFFFF, _AF_UNIX, equal=False)
    if not truncation:
        program += _fail(truncate, errno.EACCES) + _fail(_OPENAT2, errno.ENOSYS)
        # Opening a file with O_TRUNC empties it, even without asking to write.
        for call, flags in [(openat, 2)] + ([(old_open, 1)] if old_open else []):
            for access in os.O_RDONLY, os.O_ACCMODE:
                program += _fail_if(call, flags, os.O_ACCMODE | os.O_TRUNC, access | os.O_TRUNC)
    program.append((_RETURN, 0, 0, _ALLOW))
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *instruction) for instruction in program))
    header = struct.pack("HP", len(program), ctypes.addressof(code))
    _checked(_libc.prctl(_PR_SET_SECCOMP, _SECCOMP_MODE_FILTER, header, 0, 0))
