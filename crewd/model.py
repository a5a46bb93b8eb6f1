"""The nouns that every layer shares. `docs/architecture.md` has the glossary."""

from typing import Literal

from msgspec import Struct

from crewd.wire.replies import MergeState as MergeState
from crewd.wire.replies import PrepareState as PrepareState

Fault = Literal["missing", "symlink", "unlinked"]


class Repo(Struct, frozen=True):
    path: str
    """The main checkout, or the repository itself when it is bare."""
    common: str


class Worktree(Struct, frozen=True):
    id: str
    path: str
    admin: str
    born: float
    branch: str | None
    head: str | None
    lock: str | None
    checked_out: bool
    fault: Fault | None


class Merge(Struct, frozen=True):
    state: MergeState
    method: str | None = None
    commit: str | None = None
    detail: str = ""
    landed_locally_at: float = 0
    """When the local base gained it, while no remote's has. That counts as activity: trial merges get reset."""


class Reason(Struct, frozen=True):
    code: str
    detail: str


class Activity(Struct, frozen=True, order=True):
    at: float
    what: str


def hook_variables(repo: str, path: str = "", branch: str | None = None, id: str = "", port: int = 0) -> dict[str, str]:
    return {
        "CREWD_REPO": repo,
        "CREWD_WORKTREE": path,
        "CREWD_BRANCH": branch or "",
        "CREWD_WORKTREE_ID": id,
        "CREWD_PORT": str(port or ""),
    }
