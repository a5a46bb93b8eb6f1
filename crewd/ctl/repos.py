"""For the commands that write a repo's settings themselves, and so work before the daemon runs."""

from crewd.config import added, load
from crewd.ctl import client, naming
from crewd.discovery import remembered
from crewd.git import locate
from crewd.messages.errors import NoDaemonError


def config() -> load.Config:
    """The settings, with the repos that have been discovered so far."""
    return load.load(discovered=remembered.read())


def tell_daemon() -> list[str] | None:
    """The repos that it watches from now on, or None if it is not running."""
    try:
        return client.call("reload")["repos"]
    except NoDaemonError:
        return None


def named(given: str) -> str:
    """A repo that has been deleted can still be named."""
    path = naming.absolute(given)
    return path if any(entry.path == path for entry in added.read_all()) else locate.repo_around(path).path
