"""Fetching the base into `refs/crewd/`, and noting what was seen."""

import contextlib
import threading
import time
from collections.abc import Sequence

from msgspec import Struct, structs

from crewd.git import base as bases
from crewd.git import command, sightings
from crewd.git.base import COPIES, Base
from crewd.git.online import Connection
from crewd.git.reader import Reader, reading
from crewd.git.sightings import Copy, Sighting
from crewd.messages.errors import CrewdError, GitError
from crewd.model import Repo

ASKED_TIMEOUT, BACKGROUND_TIMEOUT = 20, 120
_WAIT_FOR_A_TURN = 2
_turns = threading.Semaphore(4)
_QUIETLY = ("--quiet", "--no-tags", "--no-prune", "--no-write-fetch-head", "--no-recurse-submodules", "--refmap=")
_HEADS = "refs/crewd/heads"
"""The commit of each remote's HEAD. When that is not the default branch's, the remote has a new default."""


class Outcome(Struct, frozen=True):
    failures: list[str]
    """One for each remote that could not be fetched."""
    notes: list[str]
    """One for each remote that is left to the user's own fetches."""
    base: Base | None = None
    """As the fetch has left it."""


def refresh(repo: Repo, base: Base, timeout: float, cancel: threading.Event, *, asked: bool = False) -> Outcome:
    """Bring crewd's copies up to date. Only when the user has `asked` is an unwilling SSH agent tried again."""
    # A turn only spreads the load, so remotes that hang cannot keep the others waiting for long.
    failures, has_turn = [], not asked and _turns.acquire(timeout=_WAIT_FOR_A_TURN)
    try:
        for name in base.remotes:
            try:
                remote = _Remote(repo, base, name, timeout, cancel)
                if asked or not remote.before.agent_trouble:
                    remote.update()
            except CrewdError as error:
                failures.append(f"{name}: {error}")
    finally:
        if has_turn:
            _turns.release()
    with reading(repo) as reader:
        return Outcome(failures, notes(repo, reader, base), bases.find(repo, reader, base.configured))


def notes(repo: Repo, reader: Reader, base: Base) -> list[str]:
    remotes, _ = bases.named_by(reader, base.configured)
    troubles = {name: bases.last_sighting(repo, reader, name).agent_trouble for name in remotes}
    advice = "so crewd relies on your own fetches; `crewctl force-gc` tries again"
    return [f"{name}: {trouble}, {advice}" for name, trouble in troubles.items() if trouble]


def peek(repo: Repo, base: Base, timeout: float, cancel: threading.Event) -> Base:
    """The base as a fetch would leave it. Objects arrive, but no ref moves and nothing is remembered."""
    seen = {}
    for name in base.remotes:
        with contextlib.suppress(CrewdError):  # a real fetch would also leave this remote as it was
            seen[name] = _Remote(repo, base, name, timeout, cancel).look(move_refs=False)
    with reading(repo) as reader:
        return bases.find(repo, reader, base.configured, seen)


def check(repo: Repo, base: Base, remote: str, timeout: float) -> None:
    """Raises unless the remote answers without a prompt."""
    _Remote(repo, base, remote, timeout, threading.Event()).listing()


class _Remote:
    def __init__(self, repo: Repo, base: Base, name: str, timeout: float, cancel: threading.Event) -> None:
        self._repo, self._name = repo, name
        self._branches = base.remotes[name]
        self._began = time.time()
        with reading(repo) as reader:
            if f"remote.{name}.url" not in reader.config:
                raise GitError("it is no longer a remote")
            self.before = bases.last_sighting(repo, reader, name)
            self._users_default = bases.users_default(reader, name)
            self._named = bases.named_by(reader, base.configured)[1]
            self._connection = Connection(repo, name, reader.config, timeout, cancel)

    def update(self) -> None:
        try:
            seen = self.look(move_refs=True)
        except GitError:
            if not self._connection.agent_trouble:
                raise
            seen = self.before
        sightings.save(self._repo, self._name, structs.replace(seen, agent_trouble=self._connection.agent_trouble))
        if not (seen.copies or self._connection.agent_trouble):
            raise GitError(f"it has no branch {self._branches[0]}")

    def look(self, *, move_refs: bool) -> Sighting:
        if move_refs and (commits := self._fetch_as_before()):
            seen = self.before
        else:
            seen, commits = self._fetch_afresh(move_refs)
        with reading(self._repo) as reader:
            tracking = {branch: reader.resolve(f"refs/remotes/{self._name}/{branch}") for branch in commits}
        copies = {branch: self._compare(branch, commit, tracking[branch]) for branch, commit in commits.items()}
        return structs.replace(seen, at=self._began, copies=copies)

    def _fetch_as_before(self) -> dict[str, str] | None:
        """One cheap request, where a listing sends all the remote's refs. None if the branches may have changed."""
        before, head = self.before, f"{_HEADS}/{self._name}"
        if set(before.copies) != set(self._branches) or before.users_default != self._users_default:
            return None
        try:
            commits = self._fetch(self._branches, *([] if self._named else [f"+HEAD:{head}"]))
        except GitError as error:
            if "couldn't find remote ref" in error.cause:
                return None
            raise
        with reading(self._repo) as reader:
            return commits if self._named or reader.resolve(head) == commits.get(before.default) else None

    def _fetch_afresh(self, move_refs: bool) -> tuple[Sighting, dict[str, str]]:
        default, listed = self.listing()
        users, before = self._users_default, self.before
        was_default = users in (before.default, before.former_default)
        moved_on = default not in ("", users) and (was_default or users not in listed)
        seen = Sighting(before.url, default=default, users_default=users, former_default=users if moved_on else "")
        with reading(self._repo) as reader:
            wanted = (self._named,) if self._named else bases.defaults_of(reader, self._name, seen) or self._branches
            copies = {ref for ref in reader.names() if ref.startswith(self._copy(""))}
        commits = {branch: listed[branch] for branch in wanted if branch in listed}
        if move_refs:
            for ref in copies - set(map(self._copy, commits)):
                command.git(self._repo.common, "update-ref", "--no-deref", "-d", ref)
            return seen, self._fetch(list(commits)) if commits else {}
        if commits:
            self._connection.git("fetch", *_QUIETLY, "--", self._name, *(f"refs/heads/{name}" for name in commits))
        return seen, commits

    def _fetch(self, branches: Sequence[str], *other_refspecs: str) -> dict[str, str]:
        refspecs = [f"+refs/heads/{branch}:{self._copy(branch)}" for branch in branches]
        self._connection.git("fetch", *_QUIETLY, "--", self._name, *refspecs, *other_refspecs)
        with reading(self._repo) as reader:
            return {branch: commit for branch in branches if (commit := reader.resolve(self._copy(branch)))}

    def listing(self) -> tuple[str, dict[str, str]]:
        """The remote's default branch, if it names one, and the commit of each branch that may count."""
        branches = [f"refs/heads/{name}" for name in (*self._branches, self._users_default) if name]
        output = self._connection.git("ls-remote", "--symref", "--", self._name, "HEAD", *branches)
        default, commits = "", {}
        for row in command.fields(output, "\n"):
            value, _, ref = row.partition("\t")
            if value.startswith("ref: "):
                default = value.removeprefix("ref: refs/heads/") if ref == "HEAD" else default
            elif ref in branches or (ref == "HEAD" and default):
                commits[default if ref == "HEAD" else ref.removeprefix("refs/heads/")] = value
        return default, commits

    def _copy(self, branch: str) -> str:
        return f"{COPIES}/{self._name}/{branch}"

    def _compare(self, branch: str, commit: str, tracking: str | None) -> Copy:
        if tracking is None or tracking == commit:
            return Copy(commit, tracking, rewritten=False)
        before = self.before.copies.get(branch)
        if before and (before.commit, before.tracking) == (commit, tracking):
            rewritten = before.rewritten
        else:
            rewritten = bool(command.git(self._repo.common, "rev-list", "-1", f"{commit}..{tracking}"))
        postdated = sightings.users_news(self._repo, self._name, branch, tracking, after=time.time())
        return Copy(commit, tracking, rewritten, frozenset(postdated))
