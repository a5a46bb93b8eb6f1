"""A quick look at an index file, which spares most worktrees a git process in each sweep."""

import os
import struct

_VERSION_2 = b"DIRC\0\0\0\2"
"""Skip-worktree and intent-to-add flags need version 3."""
_MODE_AND_FLAGS = struct.Struct(">24xI32xH")
_PLAIN_MODES = (0o100644, 0o100755, 0o120000)
_LONGEST_NAME = 0xFFE
"""The flags' low bits hold the name's length. Anything above is a conflict, or assume-unchanged."""
_PLAIN_ENDINGS = (b"TREE", b"REUC", b"UNTR", b"EOIE", b"IEOT")
_SHA1_BYTES = 20


def is_plain(git_dir: str) -> bool:
    """Whether it surely has no submodule and no file that git was told not to look at. False in any doubt."""
    try:
        with open(f"{git_dir}/index", "rb") as file:
            content = file.read()
        if not content.startswith(_VERSION_2) or any(name.startswith("sharedindex.") for name in os.listdir(git_dir)):
            return False
        at = 12
        for _ in range(int.from_bytes(content[8:12])):
            mode, flags = _MODE_AND_FLAGS.unpack_from(content, at)
            if mode not in _PLAIN_MODES or flags > _LONGEST_NAME:
                return False
            at += (_MODE_AND_FLAGS.size + flags + 8) & ~7
    except (OSError, struct.error):
        return False
    # Entries that were misread, as those of a SHA-256 repo would be, do not end in the right place.
    return at + _SHA1_BYTES == len(content) or content[at : at + 4] in _PLAIN_ENDINGS
