"""Fetching the base from each of the repo's own remotes."""

import threading

from crewd.daemon.jobs.context import Context
from crewd.daemon.repo.orders import Fetch
from crewd.git import fetch

ASKED_TIMEOUT, _BACKGROUND_TIMEOUT = 20, 120
_WAIT_FOR_A_TURN = 2
_turns = threading.Semaphore(4)


def run(order: Fetch, context: Context, cancel: threading.Event) -> fetch.Outcome:
    # A turn only spreads the load, so remotes that hang cannot keep the others waiting for long.
    has_turn = not order.askers and _turns.acquire(timeout=_WAIT_FOR_A_TURN)
    try:
        return _fetch(order, context, cancel)
    finally:
        if has_turn:
            _turns.release()


def _fetch(order: Fetch, context: Context, cancel: threading.Event) -> fetch.Outcome:
    repo, base, asked = order.view.repo, order.view.base, bool(order.askers)
    outcome = fetch.refresh(repo, base, ASKED_TIMEOUT if asked else _BACKGROUND_TIMEOUT, cancel, asked=asked)
    if len(outcome.failures) + len(outcome.notes) < len(base.remotes):
        context.observer(repo).complete_partial_clone(order.snapshot.settings.base, order.snapshot.records())
    return outcome
