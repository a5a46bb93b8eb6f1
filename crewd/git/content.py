"""Does this version of a file already hold that change? No merge driver or attribute has a say."""

import functools

import pygit2
from pygit2.enums import DiffOption

from crewd.git.history import Version
from crewd.git.reader import Reader

_Hunk = tuple[int, int, tuple[bytes, ...]]
# Where repeated lines let a hunk sit in several places, these disagree; any of them is a true account.
_ALGORITHMS = (DiffOption.NORMAL, DiffOption.PATIENCE)
_LARGEST_TEXT = 20_000_000


class Contents:
    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._text = functools.lru_cache(256)(self._read)
        self._hunks = functools.lru_cache(4096)(self._diff)
        self._additions = functools.lru_cache(256)(self._added_lines)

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
        if not all(mode.startswith("100") for mode in (old_mode, new_mode, other_mode)):
            return False
        if (text := self._text(other_id)) is None or self._text(old_id) is None or self._text(new_id) is None:
            return False
        if not all(line in text for line in self._additions(old_id, new_id)):
            return False
        return any(self._hunks(old_id, new_id, how) <= self._hunks(old_id, other_id, how) for how in _ALGORITHMS)

    def _read(self, oid: str) -> bytes | None:
        """None for a binary file, which only its exact bytes can prove."""
        content = self._reader.blob(oid)
        return None if len(content) > _LARGEST_TEXT or b"\0" in content[:8000] else content

    def _added_lines(self, old: str, new: str) -> list[bytes]:
        """A few lines that any holder must have: a cheap way to turn most candidates away."""
        added = {line for _, _, lines in self._hunks(old, new, _ALGORITHMS[0]) for line in lines}
        return sorted(added, key=len)[-4:]

    def _diff(self, old: str, new: str, algorithm: DiffOption) -> frozenset[_Hunk]:
        before, after = self._text(old) or b"", self._text(new) or b""
        patch = pygit2.Patch.create_from(before, after, flag=algorithm | DiffOption.FORCE_TEXT, context_lines=0)
        assert patch is not None
        *whole, last = after.split(b"\n")
        end = len(whole) + 1
        return frozenset(
            (
                hunk.old_start,
                hunk.old_lines,
                # The last field tells a final line without a newline from one with it.
                (*whole[first : first + hunk.new_lines], *([last, b""] if first + hunk.new_lines >= end else [])),
            )
            for hunk in patch.hunks
            for first in [max(hunk.new_start - 1, 0)]
        )
