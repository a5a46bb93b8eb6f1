"""What crewd remembers of each repo's worktrees: only what git and the disk cannot tell it."""

import contextlib
import os
from typing import Literal

from msgspec import Struct, structs

from crewd.files import paths
from crewd.model import Merge
from crewd.store import versioned

VERSION = 2
_MOST_TASKS = 1000
Phase = Literal["adopted", "queued", "requested", "running", "ready", "failed", "skipped", "held", "stripped"]
"""`docs/architecture.md` has the diagram."""
TO_PREPARE: tuple[Phase, ...] = ("queued", "requested", "running")


class Record(Struct, frozen=True, omit_defaults=True):
    path: str
    branch: str | None
    phase: Phase
    detail: str = ""
    copied: tuple[str, ...] = ()
    left_out: tuple[str, ...] = ()
    port: int = 0
    managed: bool = False
    released: str = ""
    """The commit that the user vouched for with `crewctl prepare`."""
    announced: tuple[str, ...] = ()
    """Which of `worktree_created` and `worktree_merged` have been sent."""
    agent_seen: float = 0
    unmerged_head: str = ""
    """The last commit at which it was seen unmerged. That tells a fast-forward from a fresh branch."""
    empty_head: str = ""
    """Likewise for `empty`."""
    size: int | None = None
    measured_at: float = 0
    teardown_ended_at: float = 0
    active_before_teardown: float = 0
    """What its `worktree_removing` hooks wrote is not activity, so this earlier time stands in for it."""

    def after_verdict(self, merge: Merge, head: str | None) -> "Record":
        """A merge counts as announced until there is new work to land."""
        unannounced = tuple(event for event in self.announced if event != "worktree_merged")
        if merge.state == "unmerged":
            return structs.replace(self, unmerged_head=head, announced=unannounced)
        if merge.state == "empty":
            return structs.replace(self, empty_head=head, announced=unannounced)
        if merge.state == "merged":
            return structs.replace(self, announced=(*unannounced, "worktree_merged"))
        return self


class Event(Struct, frozen=True):
    name: str
    hook: str
    variables: dict[str, str]

    @property
    def worktree_id(self) -> str:
        return self.variables["CREWD_WORKTREE_ID"]


class FailedTeardown(Struct, frozen=True):
    event: Event
    error: str
    first_at: float
    last_at: float


class Memory(Struct, frozen=True):
    worktrees: dict[str, Record] = {}
    outbox: tuple[Event, ...] = ()
    """Events whose conditional hooks have yet to finish; saved in one write with the change that caused them."""
    failed_teardowns: tuple[FailedTeardown, ...] = ()
    base: tuple[str, ...] = ()
    tasks: dict[str, bool] = {}
    """Branch to whether its task opted out of preparation."""
    freed: int = 0
    last_new_worktree: float = 0

    def with_task(self, branch: str, skip: bool | None) -> "Memory":
        """None ends the task. Past the limit, the oldest are dropped."""
        tasks = [task for task in self.tasks.items() if task[0] != branch]
        if skip is not None:
            tasks.append((branch, skip))
        return structs.replace(self, tasks=dict(tasks[-_MOST_TASKS:]))


def _file(repo_path: str) -> str:
    return paths.state("repos", f"{paths.slug(repo_path)}.json")


def load(repo_path: str) -> Memory | None:
    return versioned.read(_file(repo_path), Memory, version=VERSION, migrate=_from_version_1)


def save(repo_path: str, memory: Memory | None) -> None:
    """None forgets the repo."""
    if memory is not None:
        versioned.write(_file(repo_path), memory, version=VERSION, durable=False)
        return
    with contextlib.suppress(FileNotFoundError):
        os.unlink(_file(repo_path))


def _from_version_1(document: versioned.Document) -> versioned.Document:
    """Version 1 had a state and some flags where there is now a phase."""
    for record in document.get("worktrees", {}).values():
        record["phase"] = record["state"]
        if record.get("asked") and record["state"] in TO_PREPARE:
            record["phase"] = "requested"
        elif record.get("stripped") and record["state"] == "adopted":
            record["phase"] = "stripped"
        sent = {"worktree_created": record.get("announced"), "worktree_merged": record.get("merged")}
        record["announced"] = [event for event in sent if sent[event]]
        record["teardown_ended_at"] = record.get("farewell", 0)
    return document
