"""Matching an occasion against conditional hooks, and running them on the host."""

import os
import threading

from msgspec import Struct

from crewd import process, text
from crewd.config import secrets
from crewd.config.schema import Defaults
from crewd.hooks.format import Hook
from crewd.store.hook_log import Redactor

_MAX_OUTPUT = 8000
_DEFAULT_SECONDS = 60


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


def matches(hook: Hook, occasion: Occasion) -> bool:
    """Raises TimeoutError when one of the hook's patterns is too slow."""
    definition = hook.definition
    if occasion.failed and not (definition.run_on_error or definition.run.run_on_error):
        return False
    if occasion.tool_name is not None:  # these two conditions say nothing about crewd's own events
        if hook.tool_name and not hook.tool_name(occasion.tool_name):
            return False
        if hook.command and (occasion.command is None or not hook.command(occasion.command)):
            return False
    if wanted := definition.when.repo_contains:
        return occasion.root is not None and os.path.exists(f"{occasion.root}/{wanted}")
    return True


def fire(hook: Hook, occasion: Occasion, settings: Defaults, cancel: threading.Event) -> Firing:
    run = hook.definition.run
    env = secrets.without_agent_keys(os.environ, settings) | occasion.variables | {"CREWD_EVENT": occasion.event}
    env.pop("NOTIFY_SOCKET", None)
    cwd = occasion.root if run.cwd == "repoRoot" and occasion.root else occasion.cwd
    output, errors = bytearray(), bytearray()

    def into(buffer: bytearray) -> process.Sink:
        return lambda chunk: buffer.extend(chunk[: max(0, 2 * _MAX_OUTPUT - len(buffer))])

    launch = process.Launch([*process.SHELL, run.command], env, cwd, linger=True)
    failure = process.supervise(launch, run.timeout / 1000 or _DEFAULT_SECONDS, into(output), into(errors), cancel)
    redactor = Redactor(secrets.values_to_hide(dict(os.environ), settings))
    said, complained = (text.output_lines(redactor.feed(bytes(b), last=True)[:_MAX_OUTPUT]) for b in (output, errors))
    if failure and complained:
        failure += f": {' '.join(complained[-3:])}"
    return Firing(hook, "\n".join(said), failure)
