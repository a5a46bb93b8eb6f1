"""How often to fetch: less often while that fails, and while nothing happens. Pure."""

from msgspec import Struct, structs

_LONGEST_WAIT = 3600
_MOST_PASSES_BETWEEN = 12
_EAGER_BELOW = 60
"""Whoever sets a shorter interval wants news at once, however quiet the repo."""
_FRESH_FOR = 300


class Pace(Struct, frozen=True):
    fetched_at: float = 0
    """When the last try began."""
    base_moved_at: float = 0
    failures: int = 0
    not_before: float = 0

    def is_due(self, now: float, last_used: float, interval: float) -> bool:
        """The longer no worktree has been used and the base has stood still, the more passes go without a fetch."""
        quiet_for = now - max(last_used, self.base_moved_at) if interval >= _EAGER_BELOW else 0
        patience = min(quiet_for / 4, _MOST_PASSES_BETWEEN * interval, _LONGEST_WAIT)
        return now >= self.not_before and now - self.fetched_at >= patience - interval

    def is_fresh(self, now: float) -> bool:
        return abs(now - self.fetched_at) < _FRESH_FOR

    def after_fetch(self, began_at: float, now: float, interval: float, *, offline: bool) -> "Pace":
        failures = self.failures + 1 if offline else 0
        backoff = min(interval * (2 ** min(failures, 12) - 1), _LONGEST_WAIT)
        return structs.replace(self, fetched_at=began_at, failures=failures, not_before=now + backoff)
