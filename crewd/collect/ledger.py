"""What slimming frees from a trash entry. It is written first, so that slimming can be repeated and undone."""

from msgspec import Struct

from crewd.collect.dependencies import Plan
from crewd.collect.trash import Entry
from crewd.store import versioned


class TrackedFiles(Struct):
    """Lists only the exceptions. Any other tracked file is freed, and comes back as its blob, unconverted."""

    modes: dict[str, int] = {}
    """For git's modes of a file, a program and a folder, the permissions that they have on the disk."""
    left: list[str] = []
    """Neither freed nor written back: they stay as they are, present or not."""
    unique: list[str] = []
    """Those of `left` with content that git does not have."""
    crlf: list[str] = []
    lfs: dict[str, str] = {}


class Ledger(Struct, frozen=True):
    tracked: TrackedFiles
    dependencies: Plan


def read(entry: Entry) -> Ledger | None:
    return versioned.read(f"{entry.store}/ledger", Ledger)


def write(entry: Entry, ledger: Ledger) -> None:
    versioned.write(f"{entry.store}/ledger", ledger)
