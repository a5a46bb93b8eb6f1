"""How many commits exist only in this clone."""

from collections.abc import Collection

from crewd.git import ancestry


def counts(common: str, heads: Collection[str], bases: Collection[str] = ()) -> dict[str, int]:
    """For each head, its commits that are on no remote-tracking branch and none of `bases`. One process for all."""
    graph = ancestry.beyond(common, heads, bases, "--not", "--remotes") if heads else {}
    return {head: len(ancestry.reach([head], graph)) for head in set(heads)}
