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


class Locks(Struct, frozen=True):
    """A folder in which each live session keeps a file open. Taking its lock, even briefly, could disturb the tool."""

    folder: Callable[[], str]
    places: Callable[[Collection[str], Collection[str]], Iterable[tuple[str, str]]]
    """From the open files and some worktrees, to pairs of an open file and a folder where its session works."""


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
    sessions: Callable[[], Iterable[Session]] | None = None
    """Its live sessions, where a scan of processes could miss them."""
    locks: Locks | None = None
    projects: Projects | None = None
