"""What an earlier daemon left half made. Only for start-up, when nothing is being made."""

import contextlib
import os
from collections.abc import Iterable

from crewd.config.roots import Roots
from crewd.config.schema import RepoSettings
from crewd.files import documents, folders, paths
from crewd.runners import run


def find(repos: Iterable[RepoSettings]) -> list[str]:
    """Spares do not outlast the daemon, so there is never a half-made one to trust."""
    roots = {os.path.realpath(root) for settings in repos for root in (settings.path, *Roots(settings).folders)}
    found = run.leftover_scratch()
    for name in "trash", "repos", "holds":
        found += documents.drafts(paths.state(name))
    for place in paths.state(), *(f"{root}/{folders.SIDE_FOLDER}" for root in roots):
        with contextlib.suppress(OSError):
            found += folders.children(f"{place}/spares") + folders.children(f"{place}/doomed")
    return found
