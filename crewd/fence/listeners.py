"""Listening inside bubblewrap's network namespace, from outside the sandbox. Linux only.

A socket stays in the namespace where it was made. So a short-lived child enters the namespace, makes the sockets and
hands them back, and nothing has to relay between the two.
"""

import _socket  # `socket` would pull in `enum`, and the hook is waiting
import fcntl
import os
import struct
import sys

from crewd.system.libc import checked, libc

_GET_OWNING_USER_NAMESPACE = 0xB701
_BACKLOG = 1024


def inside(info: int, ports: list[int]) -> list[int]:
    """`info` is what bubblewrap's `--info-fd` writes to. Returns fewer sockets than `ports` if something failed."""
    said = b""
    while b"}" not in said and (more := os.read(info, 4096)):
        said += more
    if not said:
        return []
    pid = int(said.partition(b'"child-pid":')[2].replace(b",", b" ").split()[0])
    ours, theirs = _socket.socketpair()
    if (child := os.fork()) == 0:
        try:
            _enter(pid)
            for port in ports:
                listener = _listen(port)
                theirs.sendmsg([b"."], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, struct.pack("i", listener.fileno()))])
        except OSError as error:
            print(f"crewd: cannot listen inside the sandbox: {error}", file=sys.stderr, flush=True)
        finally:
            os._exit(0)
    theirs.close()
    made = []
    while attached := ours.recvmsg(1, _socket.CMSG_SPACE(4))[1]:
        made.append(struct.unpack("i", attached[0][2])[0])
    os.waitpid(child, 0)
    return made


def _enter(pid: int) -> None:
    network = os.open(f"/proc/{pid}/ns/net", os.O_RDONLY)
    owner = fcntl.ioctl(network, _GET_OWNING_USER_NAMESPACE)
    if os.fstat(owner).st_ino != os.stat("/proc/self/ns/user").st_ino:
        checked(libc.setns(owner, 0))
    checked(libc.setns(network, 0))


def _listen(port: int) -> _socket.socket:
    """On every address: the namespace has only its loopback, and each allowed name has an address there."""
    try:
        listener = _socket.socket(_socket.AF_INET6)
        listener.setsockopt(_socket.IPPROTO_IPV6, _socket.IPV6_V6ONLY, 0)
    except OSError:
        listener = _socket.socket(_socket.AF_INET)
    listener.bind(("", port))
    listener.listen(_BACKLOG)
    return listener
