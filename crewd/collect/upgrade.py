"""Entries of version 1 kept their commits alive with refs, which `git push --mirror` would publish."""

import os

from msgspec import structs

from crewd.collect import commits, lfs, pool, trash
from crewd.collect.trash import Entry
from crewd.git import ancestry, packs, reflog
from crewd.git import base as bases
from crewd.git.reader import reading


def to_current(entry: Entry) -> Entry:
    """Pack its commits and delete the refs. It is then slimmed and judged again, by today's rules."""
    repo = entry.repo
    if entry.pool or not os.path.isdir(repo.common):
        return entry
    with reading(repo) as reader:
        base = bases.find(repo, reader, "")
    rests_on, pins = base.published or base.commits, packs.present(repo.common, {entry.head, *entry.pins})
    logs = reflog.read(entry.admin, ["HEAD"]) if os.path.isdir(entry.admin) else {}
    logs["branch"] = entry.branch.log if entry.branch else []
    graph = ancestry.beyond(repo.common, pins, rests_on)
    replaced = {line.commit for log in logs.values() for line in log} - commits.not_replaced(logs, graph)
    work = [entry.head, *ancestry.independent(pins - replaced - {entry.head}, graph)]
    own_pool = pool.of(repo, lambda: trash.storage(repo, repo.path))
    pool.join(repo, own_pool, entry.id, rests_on)
    pool.fill(repo, own_pool, entry.removed_at)
    commits.pack(entry, pins, rests_on)
    lfs.keep_history(entry, pins, rests_on)
    trash.back_up(entry)
    unique = commits.count_unique(entry, work, "")
    entry = structs.replace(entry, pool=own_pool, work=work, unique_commits=unique)
    trash.delete_released_pins(entry)
    return trash.save(entry, stage="removed")
