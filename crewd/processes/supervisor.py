"""The parent of every hook. It ends the hook's whole process tree when its own stdin closes.

The daemon holds the other end of that pipe, so a timeout, a cancellation and a killed daemon all look the same here.
It starts before each hook, so it imports as little as it can.
"""

import _signal  # type: ignore[import-not-found]  # `signal` would pull in `enum`
import marshal
import os
import select
import sys
import time

from crewd import system
from crewd.files import dotgit

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, NoReturn

_MOMENT, _GRACE = 0.02, 2.0


def main() -> "NoReturn":
    system.adopt_orphans()
    try:
        launch = marshal.load(sys.stdin.buffer)
    except EOFError:
        os._exit(0)
    for descriptor in launch["held"]:
        os.set_inheritable(descriptor, False)
    woken, wake = os.pipe()
    os.set_blocking(wake, False)
    _signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
    for number in _signal.SIGCHLD, _signal.SIGTERM:
        _signal.signal(number, lambda *_: None)
    helpers: list[int] = []
    for_the_hook: list[int] = []
    if launch["fence"]:
        from crewd.fence import child

        fence, for_the_hook = child.start(launch["fence"], launch["argv"])
        helpers.append(fence)
    if launch["linkable"]:
        from crewd.processes import hard_links

        linker = hard_links.Linker(launch["linkable"])
    if (hook := os.fork()) == 0:
        _become(launch)
    for descriptor in for_the_hook:
        os.close(descriptor)
    if launch["linkable"]:
        linker.start()
    code = None
    while code is None and 0 not in select.select([0, woken], [], [])[0] and _signal.SIGTERM not in os.read(woken, 99):
        ended = _reap()[0]
        code, helpers = ended.get(hook), [pid for pid in helpers if pid not in ended]
    for pid in helpers:
        os.kill(pid, _signal.SIGKILL)
        os.waitpid(pid, 0)
    if code is None or not launch["linger"]:
        _end_tree(hook)
    if launch["mend"] and dotgit.mend(launch["mend"]):
        print("crewd: the worktree's .git file was changed, and has been put back", file=sys.stderr, flush=True)
    os._exit(143 if code is None else code if code >= 0 else 128 - code)


def _become(launch: "dict[str, Any]") -> "NoReturn":
    try:
        os.setsid()
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.chdir(launch["cwd"])
        os.nice(launch["nice"])
        for number in _signal.SIGPIPE, _signal.SIGXFSZ:  # Python ignores these, and exec would pass that on
            _signal.signal(number, _signal.SIG_DFL)
        if launch["confinement"]:
            from crewd.system import confine

            confine.apply(**launch["confinement"])
        os.execve(launch["argv"][0], launch["argv"], launch["env"])
    except Exception as error:
        print(f"crewd: cannot start {launch['argv'][0]}: {error}", file=sys.stderr, flush=True)
    os._exit(127)


def _reap() -> tuple[dict[int, int], bool]:
    """Exit codes of the children that have ended, and whether any child is left."""
    codes: dict[int, int] = {}
    try:
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            codes[ended[0]] = os.waitstatus_to_exitcode(ended[1])
    except ChildProcessError:
        return codes, False
    return codes, True


def _send(number: int, pids: list[int]) -> None:
    for pid in pids:
        try:
            os.kill(pid, number)
        except OSError:
            continue


def _is_left(group: int) -> bool:
    """macOS hands orphans to launchd, so there the group can outlast every child."""
    if _reap()[1]:
        return True
    try:
        os.killpg(group, 0)
    except OSError:
        return False
    return True


def _ends_within(group: int, seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while _is_left(group):
        if time.monotonic() > deadline:
            return False
        time.sleep(0.001)
    return True


def _end_tree(group: int) -> None:
    # Finding descendants means reading every process, and bubblewrap's last one is usually on its way out.
    if _ends_within(group, _MOMENT):
        return
    _send(_signal.SIGTERM, [*system.descendants(), -group])
    patience, deadline = _GRACE, time.monotonic() + 5 * _GRACE
    while not _ends_within(group, patience) and time.monotonic() < deadline:
        _send(_signal.SIGKILL, [*system.descendants(), -group])
        patience = _MOMENT
