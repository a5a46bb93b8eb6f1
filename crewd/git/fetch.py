"""Fetching the base into `refs/crewd/`, without prompts and within a time limit."""

import os
import threading

from crewd.git import command
from crewd.git.base import COPIES
from crewd.messages.errors import GitError
from crewd.model import Repo
from crewd.processes import process

_QUIETLY = ("--quiet", "--no-tags", "--no-prune", "--no-write-fetch-head", "--no-recurse-submodules", "--refmap=")


def _online(repo: Repo, args: list[str], timeout: float, cancel: threading.Event | None) -> str:
    output, errors = bytearray(), bytearray()
    argv = command.argv(repo.common, "-c", "fetch.writeCommitGraph=false", "-c", "credential.interactive=false", *args)
    launch = process.Launch(argv, command.environment(online=True), repo.path, linger=True)
    if failure := process.supervise(launch, timeout, output.extend, errors.extend, cancel):
        raise GitError(f"git {args[0]} {failure}" + (f": {command.complaint(bytes(errors))}" if errors else ""))
    return os.fsdecode(bytes(output))


def default_branch(repo: Repo, remote: str, timeout: float, cancel: threading.Event | None = None) -> str:
    """Asks the remote. Empty when it names none."""
    first = _online(repo, ["ls-remote", "--symref", "--", remote, "HEAD"], timeout, cancel).partition("\t")[0]
    return first.removeprefix("ref: refs/heads/") if first.startswith("ref: refs/heads/") else ""


def fetch(repo: Repo, remote: str, branch: str, guess: str, timeout: float, cancel: threading.Event) -> None:
    """Fetch `branch`. When it is unknown or gone (a renamed default) and a `guess` is allowed, ask the remote."""

    def copy(name: str) -> None:
        refspec = f"+refs/heads/{name}:{COPIES}/{remote}/{name}"
        _online(repo, ["fetch", *_QUIETLY, "--", remote, refspec], timeout, cancel)

    if branch:
        try:
            copy(branch)
            return
        except GitError as error:
            if not guess or "couldn't find remote ref" not in error.cause:
                raise
    name = default_branch(repo, remote, timeout, cancel) or guess
    copy(name)
    command.git(repo.common, "symbolic-ref", f"{COPIES}/{remote}/HEAD", f"{COPIES}/{remote}/{name}")
