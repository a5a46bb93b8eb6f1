"""The end of `gc.keep_trash`: an entry goes, unless it holds something that exists nowhere else."""

from msgspec import structs

from crewd.collect import slim, trash
from crewd.collect.trash import Entry
from crewd.git import base, proof
from crewd.git.command import git
from crewd.git.content import Contents
from crewd.git.history import History
from crewd.git.reader import reading


def expire(entry: Entry, configured_base: str) -> Entry | None:
    """Returns what remains of the entry."""
    holdings = structs.replace(slim.slim(entry, expire=True), unique_commits=_unique_tips(entry, configured_base))
    if holdings.unique_files or holdings.unique_commits:
        return trash.save(entry, stage="expired", holdings=holdings)
    trash.empty(entry)
    return None


def _unique_tips(entry: Entry, configured_base: str) -> int:
    """How many pinned lines of work have neither landed nor stayed on some branch."""
    others = ("--not", "--branches", "--remotes", "--tags", f"--glob={trash.SHELVED}/*")
    tips = set(git(entry.repo.common, "rev-list", *entry.pins, *others).split()) & set(entry.pins)
    if not tips:
        return 0
    with reading(entry.repo) as reader:
        bases = base.find(entry.repo, reader, configured_base).commits
        findings = proof.prove(History(entry.repo), Contents(reader), bases, tips)
    return sum(finding.merge.state != "merged" for finding in findings.values())
