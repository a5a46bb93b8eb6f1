"""Finding a worktree's dependency folders and caches, and moving out all but what someone changed in them."""

import contextlib
import os
import tempfile
from collections.abc import Collection, Iterator

from msgspec import Struct

from crewd.collect import dependency_changes, receipt, scan, spared
from crewd.files import folders


class Plan(Struct, frozen=True):
    """Paths are relative to the worktree."""

    parts: list[str] = []
    """Each cache, or the parts of it that are one."""
    spared: list[str] = []
    """The files and repositories in those that stay."""
    size: int = 0


def caches(tree: str, holds_work: Collection[str]) -> dict[str, list[str]]:
    """Each cache and its parts. `holds_work` has the folders with tracked or uncommitted files, which are none."""
    found = {}
    for folder, names in folders.walk(tree, unreadable=[]):
        relative = folder[len(tree) + 1 :]
        if relative in holds_work:
            continue
        if folders.is_repo(names):
            names.clear()
        elif parts := list(folders.cache_parts(folder, names)):
            found[relative] = [relative] if len(parts) == len(names) else [f"{relative}/{name}" for name in parts]
            for name in parts:
                del names[name]
    return found


def plan(tree: str, admin: str, found: dict[str, list[str]]) -> Plan:
    runs, earlier = receipt.read(admin).runs, spared.read(admin)
    keep, size = [], 0
    for (cache, parts), rows in zip(found.items(), scan.scan([f"{tree}/{cache}" for cache in found]), strict=True):
        if parts != [cache]:
            names = {os.path.basename(part) for part in parts}
            rows = [row for row in rows if not row.path or row.path.partition("/")[0] in names]
        changes = dependency_changes.find(tree, cache, rows, runs, earlier)
        if (changes or parts != [cache]) and os.path.isfile(f"{tree}/{cache}/.gitignore"):
            changes.add(".gitignore")  # or what stays would turn up as untracked
        keep += [f"{cache}/{path}" for path in changes]
        size += scan.bytes_held(row for row in rows if not changes or not folders.is_under(row.path, changes))
    return Plan([part for parts in found.values() for part in parts], sorted(keep), size)


def move_out(tree: str, planned: Plan, doomed: str) -> None:
    """Into `doomed`, each in one step where it can. Safe to repeat. What may not be moved or deleted stays."""
    place = tempfile.mkdtemp(dir=doomed)
    for number, path in enumerate(to_move(tree, planned)):
        try:
            os.rename(f"{tree}/{path}", f"{place}/{number}")
        except FileNotFoundError:
            continue
        except OSError:
            with contextlib.suppress(OSError):
                folders.delete(f"{tree}/{path}")


def to_move(tree: str, planned: Plan) -> Iterator[str]:
    keep, on_the_way = set(planned.spared), folders.ancestors(planned.spared)
    pending = list(planned.parts)
    for path in pending:
        if path in keep:
            continue
        if path in on_the_way:
            pending += [child[len(tree) + 1 :] for child in folders.children(f"{tree}/{path}")]
        else:
            yield path
