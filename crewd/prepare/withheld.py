"""Keeping env files out of a checkout while a command runs there whose network cannot be limited."""

import contextlib
import filecmp
import os
import shutil
from pathlib import Path

from crewd.files import documents, folders, paths
from crewd.messages.errors import CrewdError
from crewd.prepare.env_files import Selection

_PLACEHOLDER = b"# crewd puts this file back when the hook ends. Lines added below are kept.\n"


def take_out(selection: Selection, tree: str, place: str) -> None:
    """Move them to `place`. A placeholder lets a hook append a line, and stops it from copying an example in."""
    for path in selection.files:
        file, aside = f"{tree}/{path}", f"{place}/{path}"
        if folders.is_real(tree, os.path.dirname(path)) and os.path.lexists(file) and not os.path.lexists(aside):
            paths.make_private(os.path.dirname(aside))
            shutil.move(file, aside)
            if ".env" in os.path.basename(path) and not os.path.islink(aside):
                Path(file).write_bytes(_PLACEHOLDER)


def put_back(selection: Selection, tree: str, place: str) -> list[str]:
    """Also for after a crash. Returns the files that someone had edited and that could not go back."""
    left_out = []
    for _, names in folders.walk(place):
        for aside in (entry.path for entry in names.values() if not entry.is_dir(follow_symlinks=False)):
            path = aside[len(place) + 1 :]
            if not _put_back(aside, tree, path) and not _same(aside, f"{selection.source}/{path}"):
                left_out.append(f"your {path} (the hook wrote its own; yours is {aside})")
    if not left_out or not os.path.isdir(tree):
        folders.delete(place)
    return left_out


def _put_back(aside: str, tree: str, path: str) -> bool:
    file = f"{tree}/{path}"
    if not os.path.isdir(tree) or not folders.is_real(tree, os.path.dirname(path)) or os.path.islink(file):
        return False
    try:
        content = documents.read_bytes(file)
        if content is not None and not content.startswith(_PLACEHOLDER):
            return False
        if content and (added := content.removeprefix(_PLACEHOLDER)) and not os.path.islink(aside):
            original = Path(aside).read_bytes()
            if original and not original.endswith(b"\n"):
                original += b"\n"
            documents.write_whole(aside, original + added, mode=os.stat(aside).st_mode & 0o777)
        os.makedirs(os.path.dirname(file), exist_ok=True)
        Path(file).unlink(missing_ok=True)
        shutil.move(aside, file)
    except (CrewdError, OSError):
        return False
    return True


def _same(aside: str, original: str) -> bool:
    with contextlib.suppress(OSError):
        return os.path.islink(aside) or filecmp.cmp(aside, original, shallow=False)
    return False
