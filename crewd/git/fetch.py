"""Fetching the base into `refs/crewd/`, without prompts and within a time limit."""

import contextlib
import os
import re
import shlex
import threading
import time

from msgspec import Struct, structs

from crewd.git import base as bases
from crewd.git import command, sightings
from crewd.git.base import COPIES, Base
from crewd.git.reader import reading
from crewd.git.sightings import Copy, Sighting
from crewd.messages.errors import CrewdError, GitError
from crewd.model import Repo
from crewd.processes import process

_QUIETLY = ("--quiet", "--no-tags", "--no-prune", "--no-write-fetch-head", "--no-recurse-submodules", "--refmap=")
_SETTINGS = ("-c", "fetch.writeCommitGraph=false", "-c", "credential.interactive=false")
_OVER_SSH = re.compile(r"(git\+)?ssh(\+git)?://|[^/:]+:(?!:|//)")
_AGENT_REFUSED = re.compile(rb"agent refused operation|signing failed|agent admitted failure|with agent failed", re.I)
_NETWORK_FAULT = re.compile(rb"connect to host|resolve hostname|timed out|Connection (closed|reset)|Broken pipe")
_CONNECT_SECONDS = 10
_PATIENCE = 12
"""ssh gives up on the network before this, so a longer wait for a mere listing is a wait for the agent."""


class Outcome(Struct, frozen=True):
    failures: list[str]
    """One for each remote that could not be fetched."""
    notes: list[str]
    """One for each remote that is left to the user's own fetches."""


class _AgentError(GitError):
    """The SSH agent wants the user's attention, and would want it again at every fetch."""


def refresh(repo: Repo, base: Base, timeout: float, cancel: threading.Event, *, asked: bool = False) -> Outcome:
    """Bring crewd's copies up to date. Only when the user has `asked` is an unwilling SSH agent tried again."""
    failures = []
    for name in base.remotes:
        try:
            remote = _Remote(repo, base, name, timeout, cancel)
            if asked or not remote.before.agent_trouble:
                remote.update()
        except CrewdError as error:
            failures.append(f"{name}: {error}")
    return Outcome(failures, notes(repo, base))


def notes(repo: Repo, base: Base) -> list[str]:
    with reading(repo) as reader:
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
        self._repo, self._name, self._timeout, self._cancel = repo, name, timeout, cancel
        self._branches = base.remotes[name]
        self._began = time.time()
        with reading(repo) as reader:
            if f"remote.{name}.url" not in reader.config:
                raise GitError("it is no longer a remote")
            self.before = bases.last_sighting(repo, reader, name)
            self._users_default = bases.users_default(reader, name)
            self._named = bases.named_by(reader, base.configured)[1]
            self._env = command.environment(online=True) | _impatient_ssh(reader.config)
        self._agent_trouble = ""

    def update(self) -> None:
        try:
            seen = self.look(move_refs=True)
        except _AgentError as error:
            seen = structs.replace(self.before, agent_trouble=error.cause)
        sightings.save(self._repo, self._name, seen)

    def look(self, *, move_refs: bool) -> Sighting:
        default, commits = self.listing()
        users, before = self._users_default, self.before
        moved_on = users != default and (users in (before.default, before.former_default) or users not in commits)
        seen = Sighting(before.url, self._began, default, users, users if moved_on else "")
        with reading(self._repo) as reader:
            wanted = (self._named,) if self._named else bases.defaults_of(reader, self._name, seen) or self._branches
            wanted = tuple(branch for branch in wanted if branch in commits)
            tracking = {branch: reader.resolve(f"refs/remotes/{self._name}/{branch}") for branch in wanted}
            stale = [branch for branch in wanted if reader.resolve(self._copy(branch)) != commits[branch]]
        if not wanted:
            raise GitError(f"it has no branch {self._branches[0]}")
        if stale:
            refspecs = [f"+refs/heads/{branch}:{self._copy(branch) if move_refs else ''}" for branch in stale]
            self._online("fetch", *_QUIETLY, "--", self._name, *refspecs)
        if stale and move_refs:
            with reading(self._repo) as reader:  # the remote may have moved since the listing
                commits |= {branch: reader.resolve(self._copy(branch)) or commits[branch] for branch in stale}
        copies = {branch: self._compare(branch, commits[branch], tracking[branch]) for branch in wanted}
        return structs.replace(seen, copies=copies, agent_trouble=self._agent_trouble)

    def listing(self) -> tuple[str, dict[str, str]]:
        """The remote's default branch, if it names one, and the commit of each branch that may count."""
        branches = [f"refs/heads/{name}" for name in (*self._branches, self._users_default) if name]
        output = self._online("ls-remote", "--symref", "--", self._name, "HEAD", *branches)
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

    def _online(self, *args: str) -> str:
        output, errors = bytearray(), bytearray()
        argv = command.argv(self._repo.common, *_SETTINGS, *args)
        launch = process.Launch(argv, self._env, self._repo.path, linger=True)
        began = time.monotonic()
        failure = process.supervise(launch, self._timeout, output.extend, errors.extend, self._cancel)
        slow = args[0] == "ls-remote" and time.monotonic() - began >= min(_PATIENCE, self._timeout)
        # Even if the fetch then worked, by another key or a late touch, the user has had a prompt.
        if _AGENT_REFUSED.search(errors):
            self._agent_trouble = "your SSH agent refused a fetch"
        elif slow and not _NETWORK_FAULT.search(errors) and not self._cancel.is_set() and self._is_over_ssh():
            self._agent_trouble = "your SSH agent kept a fetch waiting"
        if failure and self._agent_trouble:
            raise _AgentError(self._agent_trouble)
        if failure:
            raise GitError(f"git {args[0]} {failure}" + (f": {command.complaint(bytes(errors))}" if errors else ""))
        return os.fsdecode(bytes(output))

    def _is_over_ssh(self) -> bool:
        return bool(_OVER_SSH.match(command.git(self._repo.common, "ls-remote", "--get-url", "--", self._name)))


def _impatient_ssh(config: dict[str, str]) -> dict[str, str]:
    """Have OpenSSH report a dead network by itself, which tells that from an agent that waits for a fingerprint."""
    program = shlex.quote(os.environ.get("GIT_SSH", "ssh"))
    line = os.environ.get("GIT_SSH_COMMAND") or config.get("core.sshcommand") or program
    if os.path.basename(line.partition(" ")[0]) != "ssh":
        return {}
    return {"GIT_SSH_COMMAND": f"{line} -o ConnectTimeout={_CONNECT_SECONDS}"}
