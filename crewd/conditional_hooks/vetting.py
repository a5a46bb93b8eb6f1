"""Whose code is in a folder? Hooks run on the host, where `./script` or `$CREWD_WORKTREE/script` would run it."""

import os
from collections.abc import Mapping

from crewd.files import paths
from crewd.git import base, locate, provenance, registry
from crewd.git.reader import reading
from crewd.store.records import Record


def is_someone_elses(folder: str, records: Mapping[str, Record], base_setting: str) -> bool:
    """Whether `folder` is inside a worktree that is held, or that has moved to a stranger's commit since."""
    folder = os.path.realpath(folder)
    if any(record.phase == "held" and paths.within(folder, record.path) for record in records.values()):
        return True
    # Outermost first: a stranger's files can pose as a repo, and git must not be run on that one.
    return any(_has_foreign_commits(top, records, base_setting) for top in reversed(_checkouts_around(folder)))


def _checkouts_around(folder: str) -> list[str]:
    tops: list[str] = []
    while "/" not in tops and (top := locate.checkout_around(folder)):
        tops.append(top)
        folder = os.path.dirname(top)
    return tops


def _has_foreign_commits(top: str, records: Mapping[str, Record], base_setting: str) -> bool:
    admin = locate.git_dir_of(top)
    known = registry.identity(admin) if admin else None
    if not (admin and known):  # a main checkout or a submodule
        return False
    repo, record = locate.repo_at(top), records.get(known[0])
    with reading(repo) as reader:
        head = registry.head_of(admin, reader)[1]
        found = base.find(repo, reader, base_setting)
    return bool(head and provenance.foreign_commits(repo, found, head, record.released if record else ""))
