"""Writing and installing seccomp filters. Linux only."""

import ctypes
import errno
import os
import struct

from crewd.system.libc import checked, libc

_NAMES = ("architecture", "seccomp", "socket", "socketpair", "truncate", "openat", "linkat", "open", "link")
MACHINES = {
    "x86_64": dict(zip(_NAMES, (0xC000003E, 317, 41, 53, 76, 257, 265, 2, 86), strict=True)),
    "aarch64": dict(zip(_NAMES, (0xC00000B7, 277, 198, 199, 45, 56, 37), strict=False)),  # it lacks the last two
}
"""Each one's audit architecture, and the numbers of its system calls."""
ALLOW, FAIL, NOTIFY = 0x7FFF0000, 0x50000, 0x7FC00000

_LOAD, _AND, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x06
_X32_BIT = 0x40000000
_PR_SET_NO_NEW_PRIVS, _SET_MODE_FILTER = 38, 1

Program = list[tuple[int, int, int, int]]


def calls() -> dict[str, int]:
    return MACHINES[os.uname().machine]


def on_foreign_call(verdict: int) -> Program:
    """For a call from another table, such as a 32-bit program's, where the numbers mean something else."""
    other_architecture = [(_LOAD, 0, 0, 4), (_IF_EQUAL, 1, 0, calls()["architecture"]), (_RETURN, 0, 0, verdict)]
    return [*other_architecture, (_LOAD, 0, 0, 0), (_IF_AT_LEAST, 0, 1, _X32_BIT), (_RETURN, 0, 0, verdict)]


def on_call(call: int, verdict: int) -> Program:
    return [(_LOAD, 0, 0, 0), (_IF_EQUAL, 0, 1, call), (_RETURN, 0, 0, verdict)]


def deny_if(call: int, argument: int, mask: int, value: int, *, equal: bool = True) -> Program:
    return [
        (_LOAD, 0, 0, 0),
        (_IF_EQUAL, 0, 4, call),
        (_LOAD, 0, 0, 16 + 8 * argument),
        (_AND, 0, 0, mask),
        (_IF_EQUAL, int(not equal), int(equal), value),
        (_RETURN, 0, 0, FAIL | errno.EACCES),
    ]


def give_up_new_privileges() -> None:
    """The kernel asks for this before a filter or a Landlock ruleset."""
    checked(libc.prctl(_PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))


def install(program: Program, flags: int = 0) -> int:
    """Filter this process and all that it starts. A call that no rule matches is allowed."""
    whole = [*program, (_RETURN, 0, 0, ALLOW)]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *instruction) for instruction in whole))
    header = struct.pack("HP", len(whole), ctypes.addressof(code))
    return checked(libc.syscall(calls()["seccomp"], _SET_MODE_FILTER, flags, header))
