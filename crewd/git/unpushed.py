"""How many commits exist only in this clone."""

from collections.abc import Collection

from crewd.git.command import fields, git, lines


def counts(common: str, heads: Collection[str], bases: Collection[str] = ()) -> dict[str, int]:
    """For each head, its commits that are on no remote-tracking branch and none of `bases`. One process for all."""
    revisions = lines([*heads, *(f"^{commit}" for commit in bases)])
    query = ("rev-list", "--parents", "--ignore-missing", "--stdin", "--not", "--remotes")
    rows = (row.split() for row in fields(git(common, *query, stdin=revisions) if heads else "", "\n"))
    parents = {commit: rest for commit, *rest in rows}
    return {head: _reachable(head, parents) for head in set(heads)}


def _reachable(head: str, parents: dict[str, list[str]]) -> int:
    seen, pending = set(), [head]
    while pending:
        commit = pending.pop()
        if commit in parents and commit not in seen:
            seen.add(commit)
            pending += parents[commit]
    return len(seen)
