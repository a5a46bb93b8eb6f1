"""How often to look at a repo and to fetch: less often while nothing happens, and while fetching fails. Pure."""

from msgspec import Struct, structs

_LONGEST_WAIT = 3600
_MOST_TICKS_A_PASS, _MOST_TICKS_A_FETCH = 3, 12
_EAGER_BELOW = 60
"""Whoever sets a shorter interval wants news at once, however quiet the repo."""
_FRESH_FOR = 300


class Pace(Struct, frozen=True):
    passed_at: float = 0
    fetched_at: float = 0
    """When the last try began."""
    base_moved_at: float = 0
    failures: int = 0
    not_before: float = 0

    def on_tick(self, now: float, last_used: float, interval: float) -> tuple[bool, bool]:
        """Whether a pass is due, and whether a fetch is. Each waits up to a quarter of the time that all was quiet."""
        quiet_for = now - max(last_used, self.base_moved_at) if interval >= _EAGER_BELOW else 0

        def has_waited(since: float, most_ticks: int) -> bool:
            patience = min(quiet_for / 4, most_ticks * interval, _LONGEST_WAIT)
            return patience <= interval or now - since >= patience - interval / 2

        may_fetch = now >= self.not_before and has_waited(self.fetched_at, _MOST_TICKS_A_FETCH)
        return has_waited(self.passed_at, _MOST_TICKS_A_PASS), may_fetch

    def is_fresh(self, now: float) -> bool:
        return abs(now - self.fetched_at) < _FRESH_FOR

    def after_fetch(self, began_at: float, now: float, interval: float, *, offline: bool) -> "Pace":
        failures = self.failures + 1 if offline else 0
        backoff = min(interval * (2 ** min(failures, 12) - 1), _LONGEST_WAIT)
        return structs.replace(self, fetched_at=began_at, failures=failures, not_before=now + backoff)
