"""File creation that works on any filesystem."""

import os
import shutil


def fill(target_fd: int, source_fd: int, mode: int) -> None:
    with open(source_fd, "rb", closefd=False) as source, open(target_fd, "wb", closefd=False) as target:
        shutil.copyfileobj(source, target)
    os.fchmod(target_fd, mode)


def create_exclusive(folder_fd: int, name: str, source_fd: int, mode: int) -> None:
    target = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder_fd)
    try:
        fill(target, source_fd, mode)
    except OSError:
        os.unlink(name, dir_fd=folder_fd)
        raise
    finally:
        os.close(target)
