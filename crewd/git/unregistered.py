"""Git directories that crewd writes itself, and that no repo lists."""

import contextlib
import os
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from crewd.files import folders, paths
from crewd.git.command import git, lines


def make_admin(admin: str, common: str, ref: str | None, commit: str, *, linked_by: str) -> None:
    """An admin directory whose HEAD is `ref` (or `commit`, detached) and whose index matches `commit`."""
    os.makedirs(f"{admin}/refs", exist_ok=True)
    Path(admin, "commondir").write_bytes(os.fsencode(f"{linked_by}\n"))
    Path(admin, "HEAD").write_text("ref: refs/heads/.invalid\n")
    if os.path.isdir(f"{common}/reftable"):
        os.makedirs(f"{admin}/reftable", exist_ok=True)
        Path(admin, "reftable/tables.list").touch()
    if ref:
        git(admin, "symbolic-ref", "HEAD", ref)
    else:
        git(admin, "update-ref", "--no-deref", "HEAD", commit)
    git(admin, "-c", "core.sparseCheckout=false", "read-tree", commit)


@contextlib.contextmanager
def scratch(object_folders: Sequence[str], like: str) -> Iterator[str]:
    """A bare repo with no refs and no settings, which reads these objects. `like` is the id of one of them."""
    git_dir = tempfile.mkdtemp(dir=paths.make_private(paths.state("doomed")))
    try:
        os.makedirs(f"{git_dir}/objects/info")
        os.mkdir(f"{git_dir}/refs")
        os.mkdir(f"{git_dir}/info")
        Path(git_dir, "HEAD").write_text("ref: refs/heads/none\n")
        sha256 = "[core]\nrepositoryformatversion = 1\n[extensions]\nobjectformat = sha256\n"
        Path(git_dir, "config").write_text(sha256 if len(like) == 64 else "")
        present = filter(os.path.isdir, object_folders)
        Path(git_dir, "objects/info/alternates").write_bytes(os.fsencode(lines(map(quoted, present))))
        yield git_dir
    finally:
        with contextlib.suppress(OSError):  # the next start deletes it
            folders.delete(git_dir)


def quoted(path: str) -> str:
    """As git reads a path in a list of object folders."""
    return '"' + path.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'
