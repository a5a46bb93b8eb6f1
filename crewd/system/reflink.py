"""Copies that share their blocks with the original until either is written."""

import fcntl
import functools
import os
import sys
from typing import Any

_FICLONE = 0x40049409
_CLONE_NOFOLLOW = 1


@functools.cache
def _libc() -> Any:
    import ctypes

    return ctypes.CDLL(None)


def clone(source: str, target: str) -> bool:
    """Make the new file `target`. False, with nothing made, where the filesystem cannot share blocks."""
    if sys.platform == "darwin":
        # Not `cp -c`, which quietly makes a full copy on such a filesystem.
        return bool(_libc().clonefile(os.fsencode(source), os.fsencode(target), _CLONE_NOFOLLOW) == 0)
    with open(source, "rb", buffering=0) as original, open(target, "xb", buffering=0) as copy:
        try:
            fcntl.ioctl(copy, _FICLONE, original.fileno())
        except OSError:
            os.unlink(target)
            return False
    return True
