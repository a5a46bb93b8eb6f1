"""The C library, for the Linux calls that Python lacks."""

import ctypes
import os

O_PATH = 0o10000000  # `os` has it only on Linux, and its users are type-checked for macOS too

libc = ctypes.CDLL(None, use_errno=True)


def checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result
