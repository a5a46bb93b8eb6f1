"""Running one command through a runner, from its scratch folder to the clean-up."""

import contextlib
import glob
import os
import sys
import tempfile
import threading
from collections.abc import Iterator

from crewd.files import dotgit, folders, paths
from crewd.files.locks import try_lock
from crewd.processes import process
from crewd.processes.process import Launch, Sink

_TIME_TO_HALT = 30


def _scratch_place() -> tuple[str, str]:
    # On macOS, the user's own temporary folder has so long a path that a socket's name would not fit after it.
    return "/tmp" if sys.platform == "darwin" else tempfile.gettempdir(), f"crewd-{paths.digest(paths.runtime())}-"


def leftover_scratch() -> list[str]:
    """What a killed daemon left. Only for start-up, when no hook is running."""
    found = glob.glob(glob.escape(os.path.join(*_scratch_place())) + "*")
    return [path for path in found if os.lstat(path).st_uid == os.getuid()]


@contextlib.contextmanager
def private_folder() -> Iterator[str]:
    place, prefix = _scratch_place()
    folder = os.path.realpath(tempfile.mkdtemp(prefix=prefix, dir=place))
    try:
        yield folder
    finally:
        folders.delete(folder)


def to_its_end(launch: Launch, timeout: float, output: Sink, cancel: threading.Event, lock_file: str) -> str | None:
    """Returns how it failed, or None. `lock_file` keeps two commands out of one checkout, even across daemons."""

    def clean_up() -> None:
        if launch.halt:
            process.supervise(launch.halt, _TIME_TO_HALT, output)
        if launch.mend:
            dotgit.mend(launch.mend)

    if os.path.exists(lock_file):  # an earlier run never reported its end
        clean_up()
    with contextlib.ExitStack() as afterwards:
        afterwards.callback(_release, lock_file)
        afterwards.callback(clean_up)
        return process.supervise(launch, timeout, output, cancel=cancel, lock_file=lock_file)


def _release(lock_file: str) -> None:
    with open(lock_file, "ab") as file:
        if try_lock(file.fileno()):
            os.unlink(lock_file)
