"""`crewctl done --stop`: ending the processes that keep a worktree."""

import contextlib
import os
from collections.abc import Collection

from crewd.collect import presence
from crewd.wire import replies

_GRACE = 5


def stop_everything_in(tree: str, spared: Collection[int]) -> list[replies.Process]:
    """Ask them to end, and after some seconds insist. Returns those that were asked."""
    import psutil  # rarely needed, and slow to import

    occupants = presence.everyone_in([tree], leave_out={*spared, os.getpid()}).get(tree, [])
    asked = {}
    for occupant in occupants:
        if occupant.kind == "process":
            with contextlib.suppress(psutil.Error):
                process = psutil.Process(occupant.pid)
                process.terminate()
                asked[process] = replies.Process(pid=occupant.pid, name=occupant.name)
    # A process whose parent has yet to reap it still has a pid, but it has let go of the worktree.
    for _ in range(_GRACE * 10):
        if not psutil.wait_procs(asked, 0.1)[1] or not presence.occupants([tree], leave_out=spared):
            return list(asked.values())
    for process in asked:
        with contextlib.suppress(psutil.Error):
            process.kill()
    psutil.wait_procs(asked, 1)
    return list(asked.values())
