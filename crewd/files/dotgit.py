"""A worktree's `.git` file. One of a hook's making would have the user's next git command run the hook's code.

The supervisor imports this before each hook, so it imports little itself.
"""

import os
import time

_TIME_TO_VANISH = 1


def _read(file: str) -> bytes:
    try:
        with open(
            file, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NOFOLLOW | os.O_NONBLOCK)
        ) as opened:
            return opened.read(8192) or b""
    except OSError:
        return b""


def write(tree: str, admin: str) -> None:
    with open(f"{tree}/.git", "xb") as file:
        file.write(os.fsencode(f"gitdir: {admin}\n"))


def mend(admin: str) -> bool:
    """Put back the `.git` of the worktree that `admin` belongs to, wherever that is now. True if it had changed."""
    recorded = os.fsdecode(_read(f"{admin}/gitdir")).removesuffix("\n")
    tree = os.path.dirname(os.path.normpath(os.path.join(admin, recorded)))
    file = f"{tree}/.git"
    if not recorded or os.path.islink(tree) or not os.path.isdir(tree):
        return False
    # Compared as text: a path that goes through one of the hook's links can lead anywhere later.
    if _read(file) in [os.fsencode(f"gitdir: {path}\n") for path in (admin, os.path.relpath(admin, tree))]:
        return False
    # With no `.git`, the worktree may be part-way through deletion, which a new file would make fail.
    deadline = time.monotonic() + _TIME_TO_VANISH
    while os.path.isdir(tree) and not os.path.lexists(file) and time.monotonic() < deadline:
        time.sleep(0.02)
    from crewd.files import folders

    try:
        os.chmod(tree, os.stat(tree).st_mode | 0o700)
        folders.delete(file)
        write(tree, admin)
    except FileNotFoundError:
        return False
    return True
