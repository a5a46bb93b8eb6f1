"""The type of each method's result. The client imports this for type checking only, so it costs no start-up time."""

from typing import Literal, TypedDict

PrepareState = Literal["queued", "running", "ready", "failed", "skipped", "held", "adopted"]
MergeState = Literal["merged", "unmerged", "empty", "unknown"]
Action = Literal["collect", "shelve", "strip"]
Group = Literal["merged", "empty", "pushed", "unpushed", "uncommitted"]


class Ping(TypedDict):
    version: str
    pid: int
    path: str


class Preparation(TypedDict):
    state: PrepareState
    detail: str
    copied: list[str]
    left_out: list[str]
    """What the worktree did not get, each with the reason."""
    stale: list[str]
    """The lockfiles that have changed since the install."""


class Merge(TypedDict):
    state: MergeState
    method: str | None
    commit: str | None
    detail: str


class Reason(TypedDict):
    code: str
    detail: str


class Gc(TypedDict):
    verdict: Literal["collect", "keep"]
    reasons: list[Reason]
    action: Action | None
    due: float | None


class Worktree(TypedDict):
    path: str
    repo: str
    id: str
    branch: str | None
    head: str | None
    managed: bool
    port: int | None
    active_at: float
    size: int | None
    """The bytes that removing it would free. Like the next two, None until it has been looked at."""
    uncommitted: int | None
    """Files."""
    unpushed: int | None
    """Commits that neither a remote nor the base has."""
    prepare: Preparation
    merge: Merge
    gc: Gc


class Spares(TypedDict):
    ready: int
    wanted: int
    detail: str
    size: int
    """The bytes that dropping them would free. With reflinks, an upper bound."""


class Repo(TypedDict):
    path: str
    base: str | None
    """None when the repo cannot be read; a warning says why."""
    auto: bool
    discovered: bool
    size: int
    """The total of its worktrees that have been measured."""
    spares: Spares | None


class TrashTotal(TypedDict):
    entries: int
    size: int


class Status(TypedDict):
    repos: list[Repo]
    warnings: list[str]
    worktrees: list[Worktree]
    paused: bool
    trash: TrashTotal
    freed: int
    """All the bytes that crewd has freed."""


class Why(Worktree):
    base: str | None
    auto: bool


class Swept(Worktree):
    done: Action | None
    trash: str | None


class Sweep(TypedDict):
    dry_run: bool
    collected: list[Swept]
    kept: list[Swept]
    warnings: list[str]


class Process(TypedDict):
    pid: int
    name: str


class Retired(Swept):
    stopped: list[Process]


class Done(TypedDict):
    """Of `done(paths, stop=False, own_pids=(), older_than=None)`.

    `own_pids` are the client and the shells above it, which do not count as being in the way. With `older_than`,
    as `clean` sends it, a worktree is kept if it has been used since the plan was made.
    """

    collected: list[Retired]
    kept: list[Retired]


class Candidate(TypedDict):
    path: str
    repo: str
    branch: str | None
    size: int
    action: Action
    """`collect` deletes the branch too; `shelve` keeps it."""
    group: Group
    active_at: float
    uncommitted: int
    unpushed: int


class Clean(TypedDict):
    """Of `clean(paths=(), older_than=14 days)`, which only plans. `done` carries the plan out."""

    worktrees: list[Candidate]
    size: int
    kept: list[Worktree]
    """What stays; `gc.reasons` says why."""
    warnings: list[str]


class Waited(Preparation):
    path: str
    paused: bool
    variables: dict[str, str]
    """The `CREWD_*` variables of the worktree."""


class Queued(TypedDict):
    path: str


class PlannedFile(TypedDict):
    path: str
    present: bool


class PlannedCommand(TypedDict):
    layer: str
    command: str
    runner: str


class Plan(TypedDict):
    path: str
    workdir: str
    files: list[PlannedFile]
    commands: list[PlannedCommand]
    skipped: str | None
    held: bool
    left_out: list[str]
    """Files that match but are not copied, and installs that are not run, each with the reason."""


class Task(TypedDict):
    repo: str
    branch: str
    skip: bool


class Holdings(TypedDict):
    size: int
    unique: list[str]
    unique_files: int
    expiring_files: int
    unique_commits: int


class TrashEntry(TypedDict):
    id: str
    path: str
    repo: str
    branch: str | None
    branch_kept: bool
    head: str
    action: str
    removed_at: float
    expires_at: float | None
    location: str
    holds: Holdings | None
    """None until it has been slimmed."""
    unique_commits: int
    """Known from the first moment, like `uncommitted`."""
    uncommitted: int


class Trash(TypedDict):
    entries: list[TrashEntry]


class Emptied(TypedDict):
    emptied: list[str]


class Restored(TypedDict):
    path: str
    branch: str | None
    missing: list[str]
    """A sentence for each thing that did not come back, saying where the rest is. Empty when it is whole."""


class Pinned(TypedDict):
    path: str
    pinned: bool


class Paused(TypedDict):
    paused: bool


class Reloaded(TypedDict):
    repos: list[str]


class HookSource(TypedDict):
    label: str
    path: str
    status: str
    hooks: list[str]


class ConditionalHooks(TypedDict):
    sources: list[HookSource]
    active: list[str]
    disabled: list[str]
    warnings: list[str]


class Arrived(TypedDict):
    advice: list[str]


class HookOutput(TypedDict):
    """Of `tool_called`."""

    append: list[str]
    print: list[str]
    warnings: list[str]
