"""`crewctl restore`: the trash's undo, and the records that go with it."""

import contextlib

from crewd.collect import restore
from crewd.collect.trash import Entry
from crewd.daemon import events, noticing, preparing
from crewd.daemon.crew import Crew
from crewd.daemon.keeper import Keeper
from crewd.git import registry
from crewd.messages.errors import CrewdError
from crewd.store import log, pins
from crewd.store.records import Record


def find(crew: Crew, *names: str) -> Entry | None:
    """The newest entry with one of these ids or paths."""
    for keeper in crew.keepers.values():
        if keeper.view is None:
            noticing.notice(crew, keeper)
    return next((entry for entry in reversed(crew.janitor.entries()) if entry.id in names or entry.path in names), None)


def undo(crew: Crew, entry: Entry) -> None:
    keeper = crew.keepers.get(entry.repo.path)

    def bring_back(entry: Entry) -> None:
        restore.check_free(entry)
        pins.place(entry.worktree_id)  # first, so that a crash cannot leave it back but unpinned
        restored = restore.restore(entry)
        if keeper:
            _enrol(crew, keeper, restored)

    crew.janitor.change(entry.id, lambda same: same)  # wait for any slimming before holding up the repo
    try:
        with keeper.notice_lock if keeper else contextlib.nullcontext():
            if not crew.janitor.change(entry.id, bring_back):
                raise CrewdError(f"{entry.path} has just left the trash")
    except (CrewdError, OSError):
        if keeper:  # taking the attempt back may have been cut short too
            with keeper.sweep_lock:
                crew.janitor.take_over(entry.repo)
        raise
    log.info("worktree restored", worktree=entry.path, trash=entry.id)
    if keeper:
        noticing.notice(crew, keeper)


def _enrol(crew: Crew, keeper: Keeper, entry: Entry) -> None:
    known = registry.identity(entry.live_admin)
    if known is None:
        raise CrewdError(f"{entry.path} was removed again while it was being restored")
    if (id := known[0]) != entry.worktree_id:
        pins.place(id)
        pins.lift(entry.worktree_id)
    branch = entry.branch.name if entry.branch else None
    port = 0 if entry.port in preparing.taken_ports(crew) else entry.port
    record = Record(entry.path, branch, "queued", port=port, managed=True, released=entry.released, announced=True)
    record.merged = entry.action == "collect"
    with keeper.records.editing() as memory:
        memory.worktrees[id] = record
        events.announce(crew, keeper, "worktree_restored", keeper.variables(id, record))
