"""A block of ports for each worktree, so that dev servers do not collide."""

import contextlib
import errno
import socket
import threading
from collections.abc import Callable, Container, Iterator

from crewd.messages.errors import CrewdError

BLOCK = 10
# Clear of the ports that servers usually pick, and below those that the kernel hands out.
_FIRST, _BLOCKS = 10_000, 2276


class Ports:
    def __init__(self, taken: Callable[[], set[int]]) -> None:
        self.taken = taken
        self._lock = threading.Lock()

    @contextlib.contextmanager
    def choose(self, worktree_id: str, present: int) -> Iterator[int]:
        """`taken` must have the port by the end of the block. Until then, nobody else chooses."""
        with self._lock:
            yield present or _allocate(worktree_id, self.taken())


def _allocate(worktree_id: str, taken: Container[int]) -> int:
    """The first port of a block that no other worktree has and that nothing listens on."""
    start = int(worktree_id, 16)
    for offset in range(_BLOCKS):
        first = _FIRST + (start + offset) % _BLOCKS * BLOCK
        if first not in taken and all(map(_is_free, range(first, first + BLOCK))):
            return first
    raise CrewdError(f"all {_BLOCKS} blocks of ports are taken", "remove some worktrees")


def _is_free(port: int) -> bool:
    for family, address in (socket.AF_INET, ""), (socket.AF_INET6, "::1"):
        try:
            with socket.socket(family) as probe:
                probe.bind((address, port))
        except OSError as error:
            if error.errno == errno.EADDRINUSE:
                return False
    return True
