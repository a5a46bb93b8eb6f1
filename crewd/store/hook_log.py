"""A worktree's hook output: capped, and with secret values taken out."""

import contextlib
import os
import re
import time
from collections.abc import Iterable

from crewd.files import folders, paths
from crewd.messages import text

HEAD_BYTES, TAIL_BYTES = 1_000_000, 64_000
_KEPT_SECONDS = 30 * 86400


class Redactor:
    """Replaces secrets in a stream, even one that is split across two chunks."""

    def __init__(self, secrets: Iterable[str] = ()) -> None:
        self._secrets: list[bytes] = []
        self._held = b""
        self.hide(secrets)

    def hide(self, secrets: Iterable[str]) -> None:
        self._secrets = sorted({*self._secrets, *map(os.fsencode, secrets)}, key=len, reverse=True)
        self._pattern = re.compile(b"|".join(map(re.escape, self._secrets)) or b"(?!)")

    def feed(self, chunk: bytes, *, last: bool = False) -> bytes:
        data = self._held + chunk
        cut = len(data)
        if self._secrets and not last:
            starts = range(max(0, len(data) - len(self._secrets[0]) + 1), len(data))
            open_ended = (at for at in starts if any(s.startswith(data[at:]) and s != data[at:] for s in self._secrets))
            cut = next(open_ended, cut)
            cut = next((m.start() for m in self._pattern.finditer(data) if m.start() < cut < m.end()), cut)
        self._held = data[cut:]
        return self._pattern.sub(b"[secret]", data[:cut])


class HookLog:
    """A log that cannot be written costs the output, never the preparation."""

    def __init__(self, worktree_path: str) -> None:
        self.redactor = Redactor()
        self._file = paths.hook_log(worktree_path)
        self._written = self._noted_at = 0
        self._tail = b""
        with contextlib.suppress(OSError):
            paths.make_private(os.path.dirname(self._file))
            os.unlink(self._file)  # a new file, so that a follower knows to start again

    def _append(self, data: bytes) -> None:
        with (
            contextlib.suppress(OSError),
            open(self._file, "ab", opener=lambda f, flags: os.open(f, flags, 0o600)) as file,
        ):
            file.write(data)

    def write(self, chunk: bytes, *, last: bool = False) -> None:
        data = self.redactor.feed(chunk, last=last)
        if head := data[: max(0, HEAD_BYTES - self._written)]:
            self._append(head)
        self._written += len(data)
        self._tail = (self._tail + data)[-TAIL_BYTES:]

    def note(self, message: str) -> None:
        gap = "\n" if self._written and not self._tail.endswith(b"\n") else ""
        self.write(f"{gap}crewd: {text.printable(message)}\n".encode(), last=True)
        self._noted_at = self._written

    def output(self) -> list[str]:
        """The last lines since the latest note, without crewd's own."""
        return _hooks_own(self._tail[max(0, len(self._tail) - (self._written - self._noted_at)) :])

    def close(self) -> None:
        self.write(b"", last=True)
        if (over := self._written - HEAD_BYTES) > TAIL_BYTES:
            self._append(f"\ncrewd: {text.size(over - TAIL_BYTES)} of output left out\n".encode())
        if over > 0:
            self._append(self._tail[-over:])


def _hooks_own(output: bytes) -> list[str]:
    return [line for line in text.output_lines(output) if not line.startswith("crewd: ")]


def last_lines(worktree_path: str, number: int) -> list[str]:
    try:
        with open(paths.hook_log(worktree_path), "rb") as file:
            file.seek(max(0, os.fstat(file.fileno()).st_size - 8000))
            lines = [line[:300] for line in _hooks_own(file.read())]
    except OSError:
        return []
    return lines[-number:]


def delete_old(live_worktrees: Iterable[str]) -> None:
    live = set(map(paths.hook_log, live_worktrees))
    for file in set(folders.children(paths.state("logs", "hooks"))) - live:
        with contextlib.suppress(OSError):
            if os.stat(file).st_mtime < time.time() - _KEPT_SECONDS:
                os.unlink(file)
