"""A worktree's commits: packing them into its trash entry, and counting those that exist nowhere else."""

import contextlib
import itertools
import os
import re
import shutil
from collections.abc import Collection, Iterator

from crewd.collect.trash import SHELVED, Entry
from crewd.files import folders
from crewd.git import packs, reflog, unregistered, verdicts
from crewd.git.ancestry import Parents, beyond, reach
from crewd.git.command import fields, git
from crewd.messages import text
from crewd.messages.errors import CrewdError
from crewd.model import Repo

_REBASE_STEP = re.compile(r"(rebase|pull)\b.*?\((pick|reword|edit|squash|fixup|continue|merge)\): ")
_REBASE_START = re.compile(r"(rebase|pull)\b.*?\(start\): ")
_REBASE_END = re.compile(r"(rebase|pull)\b.*?\(finish\): ")
_REBASE_ABORT = re.compile(r"(rebase|pull)\b.*?\(abort\): ")


def not_replaced(logs: dict[str, list[reflog.Line]], graph: Parents) -> set[str]:
    """The commits in a worktree's logs, less those that an amend or a rebase rewrote."""
    replaced: set[str] = set()
    for log in logs.values():
        replaced.update(old.commit for new, old in itertools.pairwise(log) if _is_amend(new))
    before, steps = None, 0
    log = logs.get("HEAD", [])[::-1]
    for previous, step in itertools.pairwise(log):
        if _REBASE_START.match(step.message):
            before, steps = previous.commit, 0
        elif _REBASE_STEP.match(step.message):
            steps += 1
            replaced.add(step.commit)  # a copy, which counts if a later tip reaches it
        elif _REBASE_ABORT.match(step.message):
            before = None
        elif _REBASE_END.match(step.message) and before:
            old = reach([before], graph) - reach([step.commit], graph)
            if sum(len(graph[commit]) < 2 for commit in old) <= steps:  # otherwise it dropped some
                replaced |= old
            replaced.discard(step.commit)
            before = None
    return {line.commit for log in logs.values() for line in log} - replaced


def _is_amend(line: reflog.Line) -> bool:
    return line.message.startswith("commit (amend): ")


def pack(entry: Entry, wanted: Collection[str], bases: Collection[str]) -> None:
    common = entry.repo.common
    known = [*bases, *(f"{commit}^{{tree}}" for commit in bases)]  # a squash has the same files
    packs.write(common, entry.store, wanted, known, sources=[f"{common}/objects"])


@contextlib.contextmanager
def readable(entry: Entry) -> Iterator[Repo]:
    """A scratch repo with the entry's objects, which its own repo may have pruned."""
    common = entry.repo.common
    with unregistered.scratch([f"{common}/objects", *entry.object_folders()], entry.head) as git_dir:
        if os.path.exists(f"{common}/shallow"):
            shutil.copy(f"{common}/shallow", git_dir)
        yield Repo(git_dir, git_dir)


def count_unique(entry: Entry, tips: Collection[str], configured_base: str, since: float | None = None) -> int:
    """The commits of `tips` that have not landed and that no branch or tag holds.

    With `since`, the answer may end the entry. Then a remote-tracking branch is no evidence, and nor is an old fetch.
    """
    common = entry.repo.common
    places = ["refs/heads", "refs/tags", SHELVED, *(() if since else ["refs/remotes"])]
    rows = (
        row.split(" ")
        for row in fields(git(common, "for-each-ref", "--format=%(objectname) %(refname)", *places), "\n")
    )
    leaving = entry.branch.ref if entry.branch and entry.stage == "removing" and entry.action == "collect" else None
    held = {commit for commit, ref in rows if ref != leaving}
    with readable(entry) as objects:
        tips = packs.present(objects.common, tips)
        unheld = tips & beyond(objects.common, tips, held).keys()
        unlanded = verdicts.unlanded(entry.repo, configured_base, unheld, since, objects) if unheld else set()
        if not unlanded:
            return 0
        landed = unheld - unlanded | ({entry.head} - tips if entry.action == "collect" else set())
        return len(unlanded | beyond(objects.common, unlanded, held | landed).keys())


def bring_back(entry: Entry) -> list[str]:
    """Give the repo what it has pruned. Returns a sentence for what is gone, unless the worktree depends on that."""
    common, sources = entry.repo.common, entry.object_folders()
    needed = {entry.head, *entry.staged}
    wanted, known = needed | set(entry.pins), packs.tips(common)
    if packs.are_whole(common, wanted, known):
        return []
    lost: set[str] = set()
    if not packs.are_whole(common, wanted, known, sources):
        if not packs.are_whole(common, needed, known, sources):
            cause = f"neither the repo nor the trash still has all the history of commit {entry.head[:10]}"
            raise CrewdError(cause, f"fetch that history and restore again; its other files are in {entry.tree}")
        lost = {pin for pin in wanted - needed if not packs.are_whole(common, [pin], known, sources)}
    packs.write(common, f"{common}/objects", wanted - lost, known, sources=sources)
    names = text.some([commit[:10] for commit in sorted(lost)])
    return [f"commits that only its reflog had are no longer in the repo or the trash: {names}"] if lost else []


def own_refs(admin: str) -> list[str]:
    if not folders.children(f"{admin}/refs") and not os.path.isdir(f"{admin}/reftable"):
        return []
    return git(admin, "for-each-ref", "--format=%(objectname)", "refs/worktree", "refs/bisect").split()
