"""Reading a log as it grows, across rotation, replacement and daemon restarts."""

import os
from typing import BinaryIO

_LONGEST_LINE = 100_000


class Follower:
    def __init__(self, path: str) -> None:
        self._path = path
        self._file: BinaryIO | None = None
        self._partial = b""

    def read(self, *, whole_lines: bool = True) -> bytes:
        """What has been written since the last call."""
        data = self._partial
        # Look for a successor first: whatever went to the old file before then is still read below.
        successors = self._successors()
        data += self._file.read() if self._file else b""
        for path in successors:
            try:
                file = open(path, "rb")  # noqa: SIM115  # it stays open, to be read on after a rename
            except FileNotFoundError:
                continue
            if self._file:
                self._file.close()
            self._file = file
            data += file.read()
        end = data.rfind(b"\n") + 1 if whole_lines and len(data) < _LONGEST_LINE else len(data)
        self._partial = data[end:]
        return data[:end]

    def _successors(self) -> list[str]:
        """The files that came after the open one, oldest first."""
        if self._file is None:
            return [self._path]
        newer = []
        for path in self._path, *(f"{self._path}.{number}" for number in range(1, 10)):
            try:
                if os.path.samestat(os.stat(path), os.fstat(self._file.fileno())):
                    break
            except FileNotFoundError:
                continue
            newer.append(path)
        return newer[::-1]
