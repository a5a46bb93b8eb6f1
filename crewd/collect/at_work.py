"""Whether an agent is at work in a worktree, so that its dependencies must not be replaced under it."""

import contextlib
import time

from crewd.collect import presence

_QUIET_FOR = 300
_BYSTANDERS = {"sh", "bash", "dash", "zsh", "fish"}


def someone_else(tree: str, agent_seen: float, asker_pid: int | None) -> bool:
    """The process that asks, and those that it runs under, are waiting rather than working."""
    import psutil  # rarely needed, and slow to import

    if time.time() - agent_seen < _QUIET_FOR:
        return True
    waiting = []
    with contextlib.suppress(psutil.Error):
        waiting = [asker_pid, *(parent.pid for parent in psutil.Process(asker_pid).parents())] if asker_pid else []
    occupants = presence.everyone_in([tree], leave_out=waiting).get(tree, [])
    return any(occupant.name not in _BYSTANDERS for occupant in occupants)
