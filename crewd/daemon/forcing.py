"""Sweeps that a client asks for and waits on."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from crewd.collect.observe import Depth
from crewd.daemon import events, fetching, sweeping
from crewd.daemon.crew import Crew
from crewd.daemon.judge import Result
from crewd.daemon.keeper import Keeper

_HOOK_WAIT = 120
_ROUNDS = 4
"""A removal may wait for its `worktree_merged` hooks, and then for its `worktree_removing` hooks."""


def each(keepers: list[Keeper], sweep: Callable[[Keeper], list[Result]]) -> list[tuple[Keeper, Result]]:
    def guarded(keeper: Keeper) -> list[tuple[Keeper, Result]]:
        with keeper.guarding("cannot sweep"):
            return [(keeper, result) for result in sweep(keeper)]
        return []

    with ThreadPoolExecutor(8) as pool:
        return [pair for pairs in (map if len(keepers) == 1 else pool.map)(guarded, keepers) for pair in pairs]


def force_gc(
    crew: Crew, keeper: Keeper, only: set[str] | None, depth: Depth, *, act: bool, from_hook: bool
) -> list[Result]:
    if not crew.paused:
        fetching.fetch_base(crew, keeper, fetching.FOREGROUND_TIMEOUT)
    results: dict[str, Result] = {}
    for _ in range(_ROUNDS):
        swept = {result.facts.worktree.id: result for result in sweeping.sweep(crew, keeper, depth, act=act, only=only)}
        results |= swept
        only = {id for id, result in swept.items() if any(r.code == "preparing" for r in result.decision.reasons)}
        # A hook that calls `crewctl gc` would be waiting for itself.
        if crew.paused or from_hook or not events.drain(keeper, _HOOK_WAIT) or not only:
            break
    return list(results.values())
