"""Which of some files any program opens while a command runs."""

import contextlib
import os
import struct
import sys
from collections.abc import Iterator, Sequence

_NEVER_READ = 10**9
_IN_OPEN, _IN_Q_OVERFLOW = 0x20, 0x4000
_EVENT = struct.Struct("iIII")


@contextlib.contextmanager
def watch(top: str, files: Sequence[str]) -> Iterator[set[str]]:
    """The set is filled as the block ends. Only for scratch files, since it changes their access times.

    Reading a file moves so old an access time, but not on a `noatime` mount, and nor does making a reflink to it.
    Linux's inotify sees those too.
    """
    for path in files:
        os.utime(f"{top}/{path}", ns=(_NEVER_READ, os.lstat(f"{top}/{path}").st_mtime_ns))
    opened: set[str] = set()
    with _inotify(top, files, opened) if sys.platform == "linux" else contextlib.nullcontext():
        yield opened
    opened.update(path for path in files if os.lstat(f"{top}/{path}").st_atime_ns != _NEVER_READ)


@contextlib.contextmanager
def _inotify(top: str, files: Sequence[str], opened: set[str]) -> Iterator[None]:
    """Not through watchdog, which takes a thread for each folder. Past the user's limits, it sees less."""
    from crewd.system.libc import libc

    descriptor = libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
    if descriptor < 0:
        yield
        return
    with open(descriptor, "rb", buffering=0) as queue:
        folders = {
            libc.inotify_add_watch(descriptor, os.fsencode(f"{top}/{folder}"), _IN_OPEN): folder
            for folder in set(map(os.path.dirname, files))
        }
        yield
        seen: set[str] = set()
        while events := queue.read(1 << 16):
            at = 0
            while at < len(events):
                watch, mask, _, length = _EVENT.unpack_from(events, at)
                at += _EVENT.size + length
                if mask & _IN_Q_OVERFLOW:
                    seen.update(files)
                seen.add(os.path.join(folders.get(watch, ""), os.fsdecode(events[at - length : at].rstrip(b"\0"))))
    opened.update(seen.intersection(files))
