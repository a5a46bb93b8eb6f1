"""Seatbelt, the sandbox in macOS itself: everything is denied but the grants and what any program needs to run."""

import shutil
from typing import Final

from crewd.processes import process
from crewd.processes.process import SHELL, Launch
from crewd.runners import seatbelt_rules
from crewd.runners.request import Request

FILES: Final = "grants"
LEAVES_NETWORK_OPEN = False
_BASE = """(version 1)
(deny default)
(allow process-exec process-fork file-map-executable)
(allow signal (target same-sandbox))
(allow process-info* (target same-sandbox))
(allow mach-priv-task-port (target same-sandbox))
(allow sysctl-read ipc-posix-sem)
(allow ipc-posix-shm-read-data (ipc-posix-name "apple.shm.notification_center"))
(allow system-socket (socket-domain AF_UNIX))
(allow system-socket (require-all (socket-domain AF_SYSTEM) (socket-protocol 2)))
"""


def obstacle() -> str | None:
    return None if shutil.which("sandbox-exec") else "Seatbelt needs macOS, with /usr/bin/sandbox-exec on PATH"


def launch(request: Request) -> Launch:
    profile, env, fence = seatbelt_rules.prepare(request, _BASE)
    argv = [process.program("sandbox-exec"), "-f", profile, *SHELL, request.command]
    return Launch(argv, env, request.cwd, mend=request.admin, fence=fence)
