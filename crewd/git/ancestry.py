"""The part of the commit graph that lies beyond the base, read once and walked in memory."""

from collections.abc import Collection, Iterable

from crewd.git.command import fields, git, lines

Parents = dict[str, list[str]]


def beyond(common: str, tips: Iterable[str], bases: Iterable[str], *options: str) -> Parents:
    """The commits that `tips` reach and `bases` do not."""
    revisions = lines([*tips, *(f"^{commit}" for commit in bases)])
    output = git(common, "rev-list", "--parents", "--ignore-missing", "--stdin", *options, stdin=revisions)
    return {commit: parents for commit, *parents in map(str.split, fields(output, "\n"))}


def reach(tips: Iterable[str], graph: Parents) -> set[str]:
    seen, pending = set(), list(tips)
    while pending:
        commit = pending.pop()
        if commit in graph and commit not in seen:
            seen.add(commit)
            pending += graph[commit]
    return seen


def independent(commits: Collection[str], graph: Parents) -> list[str]:
    below = reach((parent for commit in commits for parent in graph.get(commit, ())), graph)
    return sorted(commit for commit in commits if commit in graph and commit not in below)
