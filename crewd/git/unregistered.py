"""Admin directories that crewd writes itself: for a spare, and for a restore whose own was lost."""

import os
from pathlib import Path

from crewd.git.command import git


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
