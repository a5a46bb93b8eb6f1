"""git commands that reach a remote: without prompts, within a time limit, and noticing an SSH agent that objects."""

import os
import re
import shlex
import threading
import time

from crewd.git import command
from crewd.messages.errors import GitError
from crewd.model import Repo
from crewd.processes import process

_SETTINGS = ("-c", "fetch.writeCommitGraph=false", "-c", "credential.interactive=false")
_OVER_SSH = re.compile(r"(git\+)?ssh(\+git)?://|[^/:]+:(?!:|//)")
_AGENT_REFUSED = re.compile(rb"agent refused operation|signing failed|agent admitted failure|with agent failed", re.I)
_NETWORK_FAULT = re.compile(rb"connect to host|resolve hostname|timed out|Connection (closed|reset)|Broken pipe")
# git's trace says when the remote first answers, which tells a wait to log in from a long download.
_TRACE = {"GIT_TRACE2_EVENT": "2", "GIT_TRACE2_EVENT_NESTING": "5"}
_TRACE_LINE, _ANSWERED = re.compile(rb'\{"event":.*\n?'), b'"negotiated-version"'
_CONNECT_SECONDS = 10
_PATIENCE = 12
"""ssh gives up on the network before this, so a longer wait to log in is a wait for the agent."""


class Connection:
    def __init__(
        self, repo: Repo, remote: str, config: dict[str, str], timeout: float, cancel: threading.Event
    ) -> None:
        self._repo, self._remote, self._timeout, self._cancel = repo, remote, timeout, cancel
        self._env = command.environment(online=True) | _TRACE | _impatient_ssh(config)
        self.agent_trouble = ""
        """Set even if the command then worked, by another key or a late touch: the user has had a prompt."""

    def git(self, *args: str) -> str:
        output, traced = bytearray(), bytearray()
        began, answered = time.monotonic(), 0.0

        def hear(chunk: bytes) -> None:
            nonlocal answered
            traced.extend(chunk)
            if not answered and _ANSWERED in traced:
                answered = time.monotonic()

        argv = command.argv(self._repo.common, *_SETTINGS, *args)
        launch = process.Launch(argv, self._env, self._repo.path, trusted=True)
        failure = process.supervise(launch, self._timeout, output.extend, hear, self._cancel)
        errors = _TRACE_LINE.sub(b"", traced)
        waited = (answered or time.monotonic()) - began >= min(_PATIENCE, self._timeout)
        if _AGENT_REFUSED.search(errors):
            self.agent_trouble = "your SSH agent refused a fetch"
        elif waited and not _NETWORK_FAULT.search(errors) and not self._cancel.is_set() and self._is_over_ssh():
            self.agent_trouble = "your SSH agent kept a fetch waiting"
        if failure:
            raise GitError(f"git {args[0]} {failure}" + (f": {command.complaint(errors)}" if errors else ""))
        return os.fsdecode(bytes(output))

    def _is_over_ssh(self) -> bool:
        return bool(_OVER_SSH.match(command.git(self._repo.common, "ls-remote", "--get-url", "--", self._remote)))


def _impatient_ssh(config: dict[str, str]) -> dict[str, str]:
    """Have OpenSSH report a dead network by itself, which tells that from an agent that waits for a fingerprint."""
    program = shlex.quote(os.environ.get("GIT_SSH", "ssh"))
    line = os.environ.get("GIT_SSH_COMMAND") or config.get("core.sshcommand") or program
    if os.path.basename(line.partition(" ")[0]) != "ssh":
        return {}
    return {"GIT_SSH_COMMAND": f"{line} -o ConnectTimeout={_CONNECT_SECONDS}"}
