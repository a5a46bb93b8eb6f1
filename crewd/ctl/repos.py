"""For the commands that write a repo's settings themselves, and so work before the daemon runs."""

import contextlib
import os

from crewd.config import added
from crewd.ctl import client
from crewd.git import locate
from crewd.messages.errors import NoDaemonError


def tell_daemon() -> bool:
    with contextlib.suppress(NoDaemonError):
        client.call("reload")
        return True
    return False


def named(path: str) -> str:
    """A repo that has been deleted can still be named."""
    real = os.path.realpath(path)
    known = {entry.path for entry in added.read_all()}
    return real if real in known else locate.repo_around(path).path
