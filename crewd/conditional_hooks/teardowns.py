"""Following up teardown hooks that have failed. Pure."""

from collections.abc import Callable

from msgspec import structs

from crewd.store.records import Event, FailedTeardown, Memory

_EVENTS = ("worktree_removing", "worktree_removed")
_FOLLOWED_FOR = 7 * 86400


def note(memory: Memory, event: Event, error: str, now: float) -> Memory:
    """Take in how any hook ended. `error` is empty for a success."""
    first_at = next((failed.first_at for failed in memory.failed_teardowns if failed.event == event), now)
    failures = [failed for failed in memory.failed_teardowns if failed.event != event]
    if error and event.name in _EVENTS:
        failures.append(FailedTeardown(event, error, first_at, now))
    return structs.replace(memory, failed_teardowns=tuple(failures))


def retry(
    memory: Memory, live: list[dict[str, str]], listeners: Callable[[str], list[str]], now: float, *, at_once: bool
) -> Memory:
    """Put those that are due back in the outbox. Each wait is as long as the failure has lasted so far.

    `live` has the variables of every worktree that there is now.
    """
    followed, outbox = [], list(memory.outbox)
    for failed in memory.failed_teardowns:
        if now - failed.first_at >= _FOLLOWED_FOR or failed.event.hook not in listeners(failed.event.name):
            continue
        followed.append(failed)
        is_time = at_once or now - failed.last_at >= failed.last_at - failed.first_at
        if is_time and _is_safe_to_repeat(failed.event, live) and failed.event not in outbox:
            outbox.append(failed.event)
    return structs.replace(memory, failed_teardowns=tuple(followed), outbox=tuple(outbox))


def _is_safe_to_repeat(event: Event, live: list[dict[str, str]]) -> bool:
    """A late teardown must not hit a worktree that has since got the same id, path, branch or port."""
    names = [name for name in event.variables if name != "CREWD_REPO" and event.variables[name]]
    is_taken = any(variables.get(name) == event.variables[name] for variables in live for name in names)
    return event.name == "worktree_removed" and not is_taken


def warnings(memory: Memory) -> list[str]:
    return [
        f'{failed.event.variables["CREWD_WORKTREE"]}: the {failed.event.name} hook "{failed.event.hook}" {failed.error}'
        for failed in memory.failed_teardowns
    ]
