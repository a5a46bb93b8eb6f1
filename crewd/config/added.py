"""`repos.d/`: the repos that `crewctl add` made known or `crewctl remove` ruled out, and what the user trusts."""

import glob
import os

import tomli_w
from msgspec import Struct

from crewd.config import tables
from crewd.config.schema import RepoSettings
from crewd.files import documents, paths
from crewd.messages.errors import UsageError

GRANTS = "hosts", "read", "write"
"""The `sandbox` lists that a file here adds to. Its other keys replace the defaults."""


class Added(Struct):
    file: str
    table: tables.Table
    watch: bool = False
    """False for a file that only records trust or a removal."""
    trusted_hooks: str = ""
    removed: bool = False
    """Discovery passes over it until it is added again."""

    @property
    def path(self) -> str:
        return paths.real(os.path.expanduser(str(self.table["path"])))

    def without_grants(self) -> tables.Table:
        sandbox = {key: value for key, value in self.table.get("sandbox", {}).items() if key not in GRANTS}
        return self.table | {"sandbox": sandbox}


def files() -> list[str]:
    return sorted(glob.glob(os.path.join(glob.escape(paths.config("repos.d")), "*.toml")))


def read_all() -> list[Added]:
    return [_read(file) for file in files()]


def _read(file: str) -> Added:
    table = tables.read_versioned(file)
    added = Added(
        file,
        table,
        watch=table.pop("watch", True) is not False,
        trusted_hooks=str(table.pop("trusted_hooks", "")),
        removed=table.pop("removed", False) is True,
    )
    tables.convert(table, RepoSettings, file)
    return added


def find(repo_path: str) -> Added:
    """The repo's file, or a blank one for it."""
    blank = Added(paths.config("repos.d", f"{paths.slug(repo_path)}.toml"), {"path": repo_path})
    return next((added for added in read_all() if added.path == repo_path), blank)


def save(added: Added) -> None:
    """Write the file, or delete it once it says nothing."""
    if not (added.watch or added.trusted_hooks or added.removed):
        if os.path.lexists(added.file):
            os.unlink(added.file)
        return
    tables.convert(added.table, RepoSettings, "the repo's settings")
    own: tables.Table = {"version": tables.VERSION}
    if not added.watch:
        own["watch"] = False
        if added.removed:
            own["removed"] = True
    if added.trusted_hooks:
        own["trusted_hooks"] = added.trusted_hooks
    try:
        content = tomli_w.dumps(own | added.table).encode()
    except UnicodeEncodeError:
        raise UsageError(f"TOML cannot hold the name {added.path}, which is not UTF-8", "rename the folder") from None
    documents.write_whole(added.file, content)


def remove(repo_path: str) -> None:
    """Forget the repo's settings and trust, and keep discovery from bringing it back."""
    save(Added(find(repo_path).file, {"path": repo_path}, removed=True))
