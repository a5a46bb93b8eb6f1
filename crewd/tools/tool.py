"""What crewd needs to know about a tool that makes worktrees."""

from collections.abc import Callable, Collection, Iterable

from msgspec import Struct


class Session(Struct, frozen=True):
    pid: int
    """0 when the tool does not say."""
    folder: str | None
    """Where it works. None when its record cannot be read, so it could be anywhere."""


class Projects(Struct, frozen=True):
    """Where a tool lists the projects that its user has opened."""

    place: Callable[[], str]
    read: Callable[[str], Iterable[str]]
    """The paths in `place`, and nothing else: some of these files also hold tokens."""


class Tool(Struct, frozen=True, kw_only=True):
    name: str
    central_folder: Callable[[], str] | None = None
    """Where it keeps the worktrees of every repo."""
    repo_root: str = ""
    """Where it keeps those of one repo, written like an entry of `worktree_roots`."""
    has_setup: Callable[[str], bool] | None = None
    """Whether a checkout tells the tool to prepare new worktrees itself."""
    needs_branch: bool = False
    """Whether it makes a missing worktree again from its branch."""
    sessions: Callable[[Collection[str]], Iterable[Session]] | None = None
    """Its live sessions, at least those in the given worktrees, where a scan of processes could miss them."""
    projects: Projects | None = None
