"""Matching an occasion against conditional hooks, and running them on the host."""

import os
import threading

from msgspec import Struct

from crewd.conditional_hooks.format import Hook
from crewd.config import secrets
from crewd.config.schema import Settings
from crewd.messages import text
from crewd.processes import process
from crewd.store.hook_log import Redactor

MAX_OUTPUT = 8000
DEFAULT_SECONDS = 60
_NO_START = "crewd: cannot start"  # the supervisor's words


class Occasion(Struct, frozen=True):
    event: str
    cwd: str
    root: str | None
    """The top of the checkout that `cwd` is in."""
    variables: dict[str, str]
    tool_name: str | None = None
    command: str | None = None
    failed: bool = False


class Firing(Struct, frozen=True):
    hook: Hook
    output: str
    failure: str | None
    started: bool = True


class _Capture:
    """The start of a stream, with secrets taken out."""

    def __init__(self, hidden: set[str]) -> None:
        self._redactor = Redactor(hidden)
        self._kept = b""

    def feed(self, chunk: bytes) -> None:
        if len(self._kept) <= MAX_OUTPUT:
            self._kept += self._redactor.feed(chunk)

    def lines(self) -> list[str]:
        whole = self._kept + self._redactor.feed(b"", last=True)
        lines = ["".join(text.output_lines(line)) for line in whole[:MAX_OUTPUT].rstrip().splitlines()]
        return [*lines, f"[cut at {MAX_OUTPUT:,} bytes]"] if len(whole) > MAX_OUTPUT else lines


def matches(hook: Hook, occasion: Occasion) -> bool:
    """Raises TimeoutError when one of the hook's patterns is too slow."""
    definition = hook.definition
    if occasion.failed and not (definition.run_on_error or definition.run.run_on_error):
        return False
    if occasion.tool_name is not None and not _matches_call(hook, occasion.tool_name, occasion.command):
        return False
    if wanted := definition.when.repo_contains:
        return occasion.root is not None and os.path.exists(f"{occasion.root}/{wanted}")
    return True


def _matches_call(hook: Hook, tool_name: str, command: str | None) -> bool:
    if hook.tool_name and not hook.tool_name(tool_name):
        return False
    if command is None:
        # Pi's extension sees shell commands only, so a hook hears of other tools only if it names them.
        return hook.tool_name is not None and hook.command is None
    return hook.command is None or hook.command(command)


def fire(hook: Hook, occasion: Occasion, settings: Settings, cancel: threading.Event) -> Firing:
    run = hook.definition.run
    env, hidden = dict(os.environ), set[str]()
    for scope in settings.defaults, *settings.repos:  # a credential is one whichever repo's entry names it
        env = secrets.without_agent_keys(env, scope)
        hidden |= secrets.values_to_hide(os.environ, scope)
    env.pop("NOTIFY_SOCKET", None)
    env |= occasion.variables | {"CREWD_EVENT": occasion.event}
    cwd = occasion.root if run.cwd == "repoRoot" and occasion.root else occasion.cwd
    output, errors = _Capture(hidden), _Capture(hidden)
    launch = process.Launch([*process.SHELL, run.command], env, cwd, linger=True)
    failure = process.supervise(launch, run.timeout / 1000 or DEFAULT_SECONDS, output.feed, errors.feed, cancel)
    complaints = list(filter(None, errors.lines()))
    if failure and complaints:
        failure += f": {' '.join(complaints[-3:])}"
    started = not (failure and complaints and complaints[0].startswith(_NO_START))
    return Firing(hook, "\n".join(output.lines()), failure, started)
