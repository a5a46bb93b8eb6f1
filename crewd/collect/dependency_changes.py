"""What in a dependency folder no installer put there: a patched package, a script in a virtualenv, a repository."""

import base64
import contextlib
import csv
import hashlib
import math
import os
import re
from collections.abc import Iterable

from crewd.collect.receipt import Run
from crewd.collect.scan import Row
from crewd.collect.spared import Spared
from crewd.files import folders, paths

_WRITTEN_LAST = {
    *(".package-lock.json", ".modules.yaml", ".pnpm-workspace-state.json", ".pnpm-workspace-state-v1.json"),
    *(".yarn-integrity", ".yarn-state.yml"),
}
_TOOL_CACHE = re.compile(
    r"(^|/node_modules/)\.(cache|vite|vite-temp|vitest|vitest-cache|tmp|astro|turbo|nx|mf)/"
    r"|(^|/)__pycache__/|\.pyc$|\.tsbuildinfo$|(^|/)\.DS_Store$"
)
_PACKAGE = re.compile(r"(.*/node_modules/)?(@[^/]+/|\.bin/)?[^/]+")
_VIRTUALENV_ITSELF = re.compile(
    r"pyvenv\.cfg|\.gitignore|\.lock|CACHEDIR\.TAG|lib64|bin/(python[\d.tw]*|pypy[\d.]*|𝜋thon|pydoc\.bat)"
    r"|lib.*/site-packages/(_virtualenv\.(py|pth)|[^/]+\.virtualenv)"
)
_ACTIVATOR = re.compile(r"bin/(de)?activate(_this)?(\.(bat|csh|fish|nu|ps1|py|xsh))?", re.I)
_PAUSE = 2
"""Seconds in which no file is written. It ends a burst of writing, such as an install."""
_MOST_EDITS_AT_ONCE = 200


def find(tree: str, cache: str, rows: list[Row], runs: list[Run], earlier: Spared) -> set[str]:
    """Paths relative to `cache`, of which `rows` is the scan."""
    top = f"{tree}/{cache}"
    repos = _repos(top, rows)
    is_virtualenv = os.path.isfile(f"{top}/pyvenv.cfg") and os.path.isdir(f"{top}/bin")
    if not is_virtualenv and not folders.holds_packages(top, [row.path for row in rows if "/" not in row.path]):
        return repos
    arrived = _arrivals(rows)
    files = [row for row in rows if row.kind in "fl"]
    others = _not_from_a_preparation(cache, files, arrived, runs)
    spared_before = {path.removeprefix(f"{cache}/") for path in earlier.paths if path.startswith(f"{cache}/")}
    changed = {row.path for row in (files if earlier.waiting else others) if row.path in spared_before}
    touched = folders.ancestors(row.path for row in others) if repos else set()
    repos &= touched | spared_before  # an installer clones a package that comes from git
    if is_virtualenv:
        suspects = _not_in_the_records(top, files, others, arrived)
    else:
        suspects = _written_after_the_install(files, others, arrived)
    if top.endswith("/node_modules") and others and not any(row.path in _WRITTEN_LAST for row in files):
        # A backup gives all the files one time of arrival, but it keeps the times at which they were modified.
        modified = {row.path: row.modified for row in files}
        unshared = [row for row in others if row.links == 1]
        suspects += _later_than_their_package(files, unshared, modified, max(modified.values()))
    changed.update(row.path for row in suspects if not _is_a_tools_own(tree, top, row))
    return repos | {path for path in changed if not folders.is_under(path, repos)}


def _repos(top: str, rows: list[Row]) -> set[str]:
    homes = {os.path.dirname(row.path) for row in rows if row.path.endswith(("/.git", "/HEAD"))} - {""}
    repos = {home for home in homes if folders.is_repo([*map(os.path.basename, folders.children(f"{top}/{home}"))])}
    return {repo for repo in repos if not folders.is_under(os.path.dirname(repo), repos)}


def _is_a_tools_own(tree: str, top: str, row: Row) -> bool:
    if row.kind == "l":  # installers link packages and programs to each other
        link = f"{top}/{row.path}"
        return paths.within(os.path.normpath(os.path.join(os.path.dirname(link), os.readlink(link))), tree)
    return bool(_TOOL_CACHE.search(row.path))


def _arrivals(rows: list[Row]) -> dict[str, float]:
    """When each file got its content or its place.

    A copy can keep an old modification time, so the change time counts too. Making a hard link elsewhere also sets
    that, so it counts only as far as the folder has changed as well. A folder that was moved in dates all below it.
    """
    homes = {"": (rows[0].changed, 0.0)}
    arrived = {}
    for row in rows[1:]:
        home_changed, moved = homes[row.path.rpartition("/")[0]]
        if row.kind == "d":
            homes[row.path] = row.changed, max(moved, row.changed if row.changed > row.modified + _PAUSE else 0)
        elif row.changed <= home_changed:
            arrived[row.path] = row.changed if row.changed > moved else moved
        else:
            arrived[row.path] = max(moved, home_changed, min(row.modified, row.changed))
    return arrived


def _not_from_a_preparation(cache: str, files: list[Row], arrived: dict[str, float], runs: list[Run]) -> list[Row]:
    for run in runs:
        if run.ran_commands:
            began, ended = run.began / 1e9, run.ended / 1e9
            files = [row for row in files if not began <= arrived[row.path] <= ended]
        for place, at in run.placed.items():
            if paths.within(cache, place) or paths.within(place, cache):
                inside = f"{place}/"[len(cache) + 1 :]
                files = [row for row in files if arrived[row.path] > at / 1e9 or not f"{row.path}/".startswith(inside)]
    return files


def _bursts(times: Iterable[float]) -> dict[int, int]:
    """For each second in which a file was written, the second in which that burst began."""
    began: dict[int, int] = {}
    previous = None
    for second in sorted(set(map(int, times))):
        began[second] = began[previous] if previous is not None and second - previous <= _PAUSE else second
        previous = second
    return began


def _written_after_the_install(files: list[Row], suspects: list[Row], arrived: dict[str, float]) -> list[Row]:
    """Those that came after the last install ended, or after the install of their own package."""
    if not suspects:
        return []
    marks = [row for row in files if row.path in _WRITTEN_LAST]
    if not marks and len(suspects) < len(files):
        return list(suspects)  # a preparation is the only install that there is a sign of
    last_install = max((arrived[mark.path] for mark in marks), default=min(arrived[row.path] for row in files))
    ended = max((mark.modified for mark in marks), default=math.inf)
    late = [row for row in suspects if row.modified > ended]
    if sum(arrived[row.path] < last_install + 60 for row in late) > _MOST_EDITS_AT_ONCE:
        late = []  # the folder was copied, in no set order
    return late + _later_than_their_package(files, suspects, arrived, last_install)


def _later_than_their_package(files: list[Row], suspects: list[Row], times: dict[str, float], last: float) -> list[Row]:
    """A package was installed in the burst of its oldest file, and none was installed after the burst of `last`."""
    began = _bursts(times.values())
    if len(set(began.values())) <= 1:
        return []
    installed_in: dict[str, int] = {}
    for row in files:
        package = _package(row)
        installed_in[package] = min(began[int(times[row.path])], installed_in.get(package, began[int(last)]))
    return [row for row in suspects if began[int(times[row.path])] > installed_in[_package(row)]]


def _package(row: Row) -> str:
    match = _PACKAGE.match(row.path)
    return match[0] if match else ""


def _not_in_the_records(top: str, files: list[Row], suspects: list[Row], arrived: dict[str, float]) -> list[Row]:
    """Python's installers list each file that they write, with its size and digest."""
    listed = _records(top, files) if suspects else {}
    made_at = min((row.modified for row in files if _ACTIVATOR.fullmatch(row.path)), default=0)
    changed, unlisted = [], []
    for row in suspects:
        if row.path in listed:
            listed_at, digest, size = listed[row.path]
            if size not in ("", str(row.size)) or (row.modified > listed_at and not _has(f"{top}/{row.path}", digest)):
                changed.append(row)
        elif _ACTIVATOR.fullmatch(row.path):
            if row.modified > made_at + 1:
                changed.append(row)
        elif not _VIRTUALENV_ITSELF.fullmatch(row.path):
            unlisted.append(row)
    if listed:
        return changed + unlisted
    libraries = [row for row in unlisted if row.path.startswith("lib")]
    others = [row for row in unlisted if not row.path.startswith("lib")]
    late = _written_after_the_install(files if len(suspects) < len(files) else libraries, libraries, arrived)
    return changed + others + late


def _records(top: str, files: list[Row]) -> dict[str, tuple[float, str, str]]:
    listed = {}
    for record in (row for row in files if row.kind == "f" and row.path.endswith(".dist-info/RECORD")):
        site = os.path.dirname(os.path.dirname(record.path))
        with (
            contextlib.suppress(OSError, ValueError, csv.Error),
            open(f"{top}/{record.path}", errors="surrogateescape", newline="") as file,
        ):
            for path, digest, size in filter(None, csv.reader(file)):
                place = os.path.relpath(os.path.join(top, site, path), top) if path[:1] in "./" else f"{site}/{path}"
                listed[place] = record.modified, digest, size
    return listed


def _has(path: str, digest: str) -> bool:
    try:
        with open(path, "rb") as file:
            found = base64.urlsafe_b64encode(hashlib.file_digest(file, "sha256").digest())
    except OSError:
        return False
    return digest == f"sha256={found.decode().rstrip('=')}"
