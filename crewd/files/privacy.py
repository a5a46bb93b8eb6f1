"""Folders that macOS's privacy settings close to a background program, or hold behind a prompt."""

import errno
import os
import sys
import threading
import time

from crewd.files import paths
from crewd.messages.errors import CrewdError

_GUARDED = ("Documents", "Desktop", "Downloads", "Library/Mobile Documents", "Library/CloudStorage", "/Volumes")
_PATIENCE = 2


class _Probe(threading.Thread):
    def __init__(self, folder: str) -> None:
        super().__init__(daemon=True)
        self._folder = folder
        self.deadline = time.monotonic() + _PATIENCE
        self.denied = False

    def run(self) -> None:
        try:
            # A folder can be open to a listing while its files are not.
            names = os.listdir(self._folder)
            os.close(os.open(os.path.join(self._folder, ".git/HEAD" if ".git" in names else "HEAD"), os.O_RDONLY))
        except OSError as error:
            self.denied = error.errno == errno.EPERM  # file modes give EACCES


_probes: dict[str, _Probe] = {}


def check(folder: str) -> None:
    """Raises, with the fix, rather than let a later read fail obscurely or wait for ever."""
    home = paths.real(paths.home()) if sys.platform == "darwin" else None
    if not home or not any(paths.within(folder, os.path.join(home, name)) for name in _GUARDED):
        return
    probe = _probes.get(folder)
    if probe is None or not probe.is_alive():  # one blocked thread is enough
        probe = _Probe(folder)
        probe.start()
        _probes[folder] = probe
    probe.join(max(0, probe.deadline - time.monotonic()))
    if not probe.is_alive() and not probe.denied:
        return
    cause = "deny" if probe.denied else "hold up"
    raise CrewdError(
        f"macOS's privacy settings {cause} access to {folder}",
        f"in System Settings > Privacy & Security > Full Disk Access, allow {os.path.realpath(sys.executable)} "
        "and run `crewctl install`; or move the repo to a folder such as ~/dev",
    )
