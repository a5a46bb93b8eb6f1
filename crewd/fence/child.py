"""The fence's own process: a child of the supervisor, which lasts as long as the hook.

Apart from the daemon, so that a hook cannot use up the daemon's descriptors or memory. It loads the proxy only when the
first connection arrives, since an install from a warm cache makes none.
"""

import _signal  # type: ignore[import-not-found]  # `signal` would pull in `enum`
import os
import select
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def start(fence: "dict[str, Any]", argv: list[str]) -> tuple[int, list[int]]:
    """Returns the process's id, and descriptors that `argv` now names and that only the hook may keep open."""
    ended, _kept_open = os.pipe()
    info, tell = os.pipe()
    hold, release = os.pipe()
    if (pid := os.fork()) == 0:
        try:
            for descriptor in _kept_open, tell, hold:
                os.close(descriptor)
            _signal.set_wakeup_fd(-1)
            _keep(fence, info, release, ended)
        except Exception as error:
            print(f"crewd: the network fence has stopped: {error!r}", file=sys.stderr, flush=True)
        finally:
            os._exit(0)
    os.close(info)
    os.close(release)
    if fence["listener"] is None:
        # bubblewrap says where its sandbox is, and holds the command back until the fence listens in there.
        argv[1:1] = ["--info-fd", str(tell), "--block-fd", str(hold)]
        os.set_inheritable(tell, True)
        os.set_inheritable(hold, True)
    return pid, [tell, hold]


def _keep(fence: "dict[str, Any]", info: int, release: int, ended: int) -> None:
    if fence["listener"] is None:
        from crewd.fence import listeners

        sockets = listeners.inside(info, [fence["port"], *fence["direct_ports"]])
    else:
        sockets = [fence["listener"]]
    os.close(release)
    if ended not in select.select([ended, *sockets], [], [])[0]:
        _serve(fence, sockets, ended)


def _serve(fence: "dict[str, Any]", sockets: list[int], ended: int) -> None:
    import asyncio
    import resource
    import socket

    from crewd.fence import proxy
    from crewd.fence.hosts import Host

    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 4 * proxy.MOST_CONNECTIONS), most))
    allowed = [Host(*entry) for entry in fence["allowed"]]
    server = proxy.Proxy(allowed, fence["proxies"], fence["port"], fence["names"], fence["report"])
    loop = asyncio.new_event_loop()
    for descriptor in sockets:
        loop.run_until_complete(server.listen(socket.socket(fileno=descriptor)))
    loop.add_reader(ended, loop.stop)
    loop.run_forever()
