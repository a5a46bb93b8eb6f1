"""The repos discovered so far. A repo's last worktree may be all that names it, and that gets collected."""

from msgspec import Struct

from crewd.files import paths
from crewd.store import versioned


class _File(Struct):
    repos: list[str]


def read() -> list[str]:
    stored = versioned.read(paths.state("discovered.json"), _File)
    return stored.repos if stored else []


def write(repos: list[str]) -> None:
    versioned.write(paths.state("discovered.json"), _File(repos), durable=False)
