"""`repos.d/`: the repos that `crewctl add` made known, and what `crewctl trust` pinned."""

import glob
import os

import tomli_w
from msgspec import Struct

from crewd.config import tables
from crewd.config.schema import RepoSettings
from crewd.files import documents, paths
from crewd.messages.errors import UsageError

VERSION = 1


class Added(Struct):
    file: str
    table: tables.Table
    watch: bool = False
    """False for a file that only records trust."""
    trusted_hooks: str = ""

    @property
    def path(self) -> str:
        return os.path.realpath(os.path.expanduser(str(self.table["path"])))


def files() -> list[str]:
    return sorted(glob.glob(os.path.join(glob.escape(paths.config("repos.d")), "*.toml")))


def read_all() -> list[Added]:
    return [_read(file) for file in files()]


def _read(file: str) -> Added:
    table = tables.read(file)
    if table.pop("version", VERSION) != VERSION:
        raise UsageError(f"{file} was written by a newer crewd", "upgrade crewd")
    added = Added(file, table, table.pop("watch", True) is not False, str(table.pop("trusted_hooks", "")))
    tables.convert(table, RepoSettings, file)
    return added


def find(repo_path: str) -> Added:
    """The repo's file, or a blank one for it."""
    blank = Added(paths.config("repos.d", f"{paths.slug(repo_path)}.toml"), {"path": repo_path})
    return next((added for added in read_all() if added.path == repo_path), blank)


def save(added: Added) -> None:
    """Write the file, or delete it once it says nothing."""
    if not added.watch and not added.trusted_hooks:
        if os.path.lexists(added.file):
            os.unlink(added.file)
        return
    tables.convert(added.table, RepoSettings, "the repo's settings")
    own = ({} if added.watch else {"watch": False}) | (
        {"trusted_hooks": added.trusted_hooks} if added.trusted_hooks else {}
    )
    try:
        content = tomli_w.dumps({"version": VERSION, **own, **added.table}).encode()
    except UnicodeEncodeError:
        raise UsageError(f"TOML cannot hold the name {added.path}, which is not UTF-8", "rename the folder") from None
    documents.write_whole(added.file, content)
