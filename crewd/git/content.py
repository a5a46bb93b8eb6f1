"""Does this version of a file already hold that change? No merge driver or attribute has a say."""

import collections
import hashlib
import threading
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

import pygit2
from pygit2.enums import DiffOption

from crewd.git.history import LARGEST_TEXT, History, TooLargeError, Version
from crewd.git.reader import Reader
from crewd.messages.errors import GitError

_Value = TypeVar("_Value")
# Where repeated lines let a hunk sit in several places, these disagree; any of them is a true account.
_ALGORITHMS = (DiffOption.NORMAL, DiffOption.PATIENCE)
_MOST_LINES = 120_000
# Measured: what the worst diff takes for each line and each byte of a file, and what the caches take for an item.
_LINE_BYTES, _COPIES, _ENTRY_BYTES, _HUNK_BYTES = 420, 3, 300, 100
_SAMPLE_BYTES = 1000
_WORTH_AN_INDEX, _MOST_INDEXED_LINES = 10, 60_000
_one_diff_at_a_time = threading.Lock()


class _Cache(Generic[_Value]):
    """Drops what was used longest ago, once it holds more than so many bytes."""

    def __init__(self, size: int, weigh: Callable[[_Value], int]) -> None:
        self._left, self._weigh = size, weigh
        self._values: dict[Hashable, _Value] = {}

    def get(self, key: Hashable, make: Callable[[], _Value]) -> _Value:
        if key in self._values:
            value = self._values[key] = self._values.pop(key)
            return value
        value = make()
        self._left -= self._weigh(value) + _ENTRY_BYTES
        while self._left < 0 and self._values:
            self._left += self._weigh(self._values.pop(next(iter(self._values)))) + _ENTRY_BYTES
        self._values[key] = value
        return value


class Contents:
    def __init__(self, reader: Reader, history: History) -> None:
        """Diffs get what memory `history` leaves."""
        self._reader, self._history = reader, history
        self._texts = _Cache[bytes | None](LARGEST_TEXT, lambda text: len(text or b""))
        self._diffs = _Cache[frozenset[bytes]](4_000_000, lambda hunks: len(hunks) * _HUNK_BYTES)
        self._samples = _Cache[list[bytes] | None](1_000_000, lambda lines: sum(map(len, lines or ())))
        self._asked = collections.Counter[str]()
        self._lines: dict[str, set[int]] = {}
        self._room_for_lines = _MOST_INDEXED_LINES

    def holds(self, old: Version, new: Version, other: Version) -> bool:
        """Whether merging the change from `old` to `new` into `other` would change nothing."""
        if new in (old, other):
            return True
        if old is None or new is None or other is None or other == old:
            return False
        (old_mode, old_id), (new_mode, new_id), (other_mode, other_id) = old.split(), new.split(), other.split()
        if new_mode not in (old_mode, other_mode):
            return False
        if new_id in (old_id, other_id):
            return True
        if not all(map(_is_file, (old, new, other))):
            return False
        sample = self._sample(old_id, new_id)
        if sample is None or (text := self._text(other_id)) is None or not all(line in text for line in sample):
            return False
        return any(self._hunks(old_id, new_id, how) <= self._hunks(old_id, other_id, how) for how in _ALGORITHMS)

    def is_news(self, path: str, old: Version, new: Version, others: Callable[[], list[Version]]) -> bool:
        """Whether the change adds a line that none of the `others` versions of `path` has. False may mean unknown.

        Once many branches have asked about a file, its versions are read once for them all.
        """
        self._asked[path] += 1
        if self._asked[path] == _WORTH_AN_INDEX and (lines := self._all_lines(others())) is not None:
            self._lines[path] = lines
        if path not in self._lines or not (_is_file(old) and _is_file(new)):
            return False
        return not self._lines[path].issuperset(map(hash, self._sample(_oid(old), _oid(new)) or ()))

    def _all_lines(self, versions: list[Version]) -> set[int] | None:
        lines: set[int] = set()
        for version in versions:
            try:
                text = self._text(_oid(version)) if _is_file(version) else None
            except GitError:
                return None
            if text is None:  # deleted, and so perhaps renamed; or not text
                return None
            lines.update(hash(line[:_SAMPLE_BYTES]) for line in text.split(b"\n"))
            if len(lines) > self._room_for_lines:
                return None
        self._room_for_lines -= len(lines)
        return lines

    def _sample(self, old: str, new: str) -> list[bytes] | None:
        return self._samples.get((old, new), lambda: self._added_lines(old, new))

    def _text(self, oid: str) -> bytes | None:
        """None for a binary or very large file, which only its exact bytes can prove."""

        def read() -> bytes | None:
            text = self._reader.blob(oid, LARGEST_TEXT)
            if text is None or b"\0" in text[:8000] or (lines := text.count(b"\n")) > _MOST_LINES:
                return None
            if lines * _LINE_BYTES + len(text) * _COPIES > self._history.left:
                raise TooLargeError
            return text

        return self._texts.get(oid, read)

    def _added_lines(self, old: str, new: str) -> list[bytes] | None:
        """A few lines that any holder must have: a cheap way to turn most candidates away."""
        before, after = self._text(old), self._text(new)
        if before is None or after is None:
            return None
        with _one_diff_at_a_time:
            added = set(after.split(b"\n")).difference(before.split(b"\n"))
        return [line[:_SAMPLE_BYTES] for line in sorted(added, key=len)[-4:]]

    def _hunks(self, old: str, new: str, algorithm: DiffOption) -> frozenset[bytes]:
        def diff() -> frozenset[bytes]:
            before, after = self._text(old) or b"", self._text(new) or b""
            with _one_diff_at_a_time:
                return _diff(before, after, algorithm)

        return self._diffs.get((old, new, algorithm), diff)


def _is_file(version: Version) -> bool:
    return version is not None and version.startswith("100")


def _oid(version: Version) -> str:
    return (version or "").partition(" ")[2]


def _diff(before: bytes, after: bytes, algorithm: DiffOption) -> frozenset[bytes]:
    """A digest of each hunk: the old lines' place, and what replaces them."""
    patch = pygit2.Patch.create_from(before, after, flag=algorithm | DiffOption.FORCE_TEXT, context_lines=0)
    assert patch is not None
    hunks = [(hunk.old_start, hunk.old_lines, max(hunk.new_start - 1, 0), hunk.new_lines) for hunk in patch.hunks]
    del patch
    lines = after.split(b"\n")
    digests = set()
    for start, count, first, added in hunks:
        # The flag tells a final line without a newline from one with it.
        place = b"%d %d %d %d " % (start, count, added, first + added >= len(lines))
        digests.add(hashlib.blake2b(place + b"\n".join(lines[first : first + added]), digest_size=16).digest())
    return frozenset(digests)
