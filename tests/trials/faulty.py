"""The real daemon, made to fail at a chosen step: `python faulty.py ORDERS`.

A step is anything that changes the disk or starts a process. Once ORDERS is a link to "kill N", the daemon is killed
just before its Nth step; "fail N" makes that one step fail as on a full disk. The link is deleted when that happens.
"""

import errno
import os
import signal
import sys

from crewd.daemon.main import main

STEPS = {"os.rename", "os.remove", "os.rmdir", "os.mkdir", "os.link", "os.symlink", "os.chmod", "subprocess.Popen"}
orders = sys.argv.pop()
seen = {}


def audit(event, args):
    writes = event == "open" and args[2] & (os.O_WRONLY | os.O_RDWR)
    if not (writes or event in STEPS) or args[0] == orders or isinstance(args[0], int):
        return
    try:
        order = os.readlink(orders)
    except FileNotFoundError:
        return
    seen[order] = seen.get(order, 0) + 1
    what, number = order.split()
    if seen[order] == int(number):
        os.unlink(orders)
        if what == "kill":
            os.kill(os.getpid(), signal.SIGKILL)
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


sys.addaudithook(audit)
sys.exit(main())
