"""Copying a spare's files so that the copy shares just what a second install would have shared."""

import os
import shutil
import stat
import tempfile
import threading
from collections.abc import Container

from crewd.files import folders
from crewd.messages.errors import CrewdError
from crewd.system import reflink


def has_reflinks(folder: str) -> bool:
    with tempfile.TemporaryDirectory(dir=folder) as trial:
        with open(f"{trial}/original", "wb") as original:
            original.write(b"trial")
        return reflink.clone(original.name, f"{trial}/copy")


def duplicate(source: str, target: str, own_inodes: Container[int], cancel: threading.Event) -> None:
    """A file with several names is a package store's and is linked again, unless it is in `own_inodes`."""
    reflinks = has_reflinks(os.path.dirname(target))
    first_copies: dict[int, str] = {}
    made = []
    for folder, names in folders.walk(source):
        if cancel.is_set():
            raise CrewdError("the copy was cancelled")
        there = target + folder[len(source) :]
        os.mkdir(there)
        made.append((there, os.lstat(folder)))
        for name, entry in names.items():
            copy = f"{there}/{name}"
            if entry.is_symlink():
                os.symlink(os.readlink(entry.path), copy)
            elif entry.is_file():
                about = entry.stat()
                if about.st_nlink > 1 and about.st_ino not in own_inodes:
                    os.link(entry.path, copy)
                elif about.st_nlink > 1 and first_copies.setdefault(about.st_ino, copy) != copy:
                    os.link(first_copies[about.st_ino], copy)
                else:
                    if not (reflinks and reflink.clone(entry.path, copy)):
                        _copy_content(entry.path, copy)
                    _copy_status(about, copy)
    for there, about in reversed(made):
        _copy_status(about, there)


def _copy_content(source: str, target: str) -> None:
    # Not `shutil.copyfile`, whose checks take longer than copying a package's small files does.
    with open(source, "rb", buffering=0) as original, open(target, "xb") as copy:
        shutil.copyfileobj(original, copy)


def _copy_status(about: os.stat_result, target: str) -> None:
    """The times matter: npm and Python compare them to tell whether what they have cached is current."""
    os.chmod(target, stat.S_IMODE(about.st_mode))
    os.utime(target, ns=(about.st_atime_ns, about.st_mtime_ns))
