"""Firing conditional hooks on agents' tool calls, each hook at most once for a call."""

import collections
import re
import threading

from msgspec import Struct

from crewd.conditional_hooks import fire, running
from crewd.conditional_hooks.fire import Firing, Occasion
from crewd.conditional_hooks.format import TOOL_EVENTS, Hook
from crewd.conditional_hooks.running import Scope
from crewd.git import locate
from crewd.messages import text
from crewd.messages.errors import UsageError
from crewd.store import log
from crewd.wire.replies import HookOutput

_VALUE = r"""(?:"[^"]{0,500}"|'[^']{0,500}'|\S{1,500})"""
_OPTIONS = rf"(?:\s+(?:-[CcR]|--repo|--git-dir|--work-tree)\s+{_VALUE}|\s+--\S{{1,200}}){{0,8}}"
_MERGE_SHAPED = re.compile(
    rf"\b(?:(?:gh|glab){_OPTIONS}\s+[pm]r{_OPTIONS}\s+merge|git{_OPTIONS}\s+(?:merge|pull))(?![-\w])"
)
_CALLS_REMEMBERED, _COMMAND_REMEMBERED = 500, 30_000


class ToolCall(Struct, frozen=True):
    cwd: str
    events: tuple[str, ...]
    id: str = ""
    tool: str = ""
    command: str | None = None
    failed: bool = False

    def __post_init__(self) -> None:
        if unknown := set(self.events) - set(TOOL_EVENTS):
            raise UsageError(f"unknown event {text.some(sorted(unknown))[:80]}", f"send {' or '.join(TOOL_EVENTS)}")


class _Memory(Struct):
    """What a tool call's second event needs from its first."""

    command: str | None
    fired: set[str] = set()


class ToolCalls:
    def __init__(self, cancel: threading.Event) -> None:
        self._cancel = cancel
        self._lock = threading.Lock()
        self._calls: collections.OrderedDict[tuple[str, str], _Memory] = collections.OrderedDict()

    def remember(self, call: ToolCall) -> _Memory:
        memory = _Memory(call.command and call.command[:_COMMAND_REMEMBERED])
        if not call.id:
            return memory
        key = call.cwd, call.id[:200]
        with self._lock:
            earlier = self._calls.pop(key, None)
            if earlier and memory.command in (None, earlier.command):  # some models use an id again
                memory = earlier
            self._calls[key] = memory
            if len(self._calls) > _CALLS_REMEMBERED:
                self._calls.popitem(last=False)
        return memory

    def fire(self, call: ToolCall, scope: Scope, variables: dict[str, str], output: HookOutput) -> None:
        """Adds to `output` what the hooks have to say."""
        memory, root = self.remember(call), locate.checkout_around(call.cwd)
        command = call.command or memory.command
        for hook in scope.hooks(*call.events):
            event = next(event for event in call.events if event in hook.definition.events)
            occasion = Occasion(event, call.cwd, root, variables, call.tool, command, call.failed)
            if _matches(hook, occasion, output) and self._is_first_time(hook, memory):
                _add(output, running.run(scope, hook, occasion, self._cancel), event)

    def _is_first_time(self, hook: Hook, memory: _Memory) -> bool:
        with self._lock:
            first = hook.definition.name not in memory.fired
            memory.fired.add(hook.definition.name)
        return first


def is_merge_shaped(command: str) -> bool:
    return _MERGE_SHAPED.search(command) is not None


def _matches(hook: Hook, occasion: Occasion, output: HookOutput) -> bool:
    try:
        return fire.matches(hook, occasion)
    except TimeoutError:
        hook.was_slow.set()
        output["warnings"].append(f'conditional hook "{hook.definition.name}" was passed over: its regex is too slow')
        log.warning("conditional hook's regex is too slow", hook=hook.definition.name)
        return False


def _add(output: HookOutput, firing: Firing, event: str) -> None:
    name, run = firing.hook.definition.name, firing.hook.definition.run
    if firing.failure:
        if not run.ignore_failure:
            output["warnings"].append(f'conditional hook "{name}" {firing.failure}')
    elif firing.output:
        section = f"[{name}]\n{firing.output}"
        if run.append_to_tool_result:
            output["append"].append(section)
        if run.print or (run.print is None and event == "tool_execution_end"):  # as Pi's extension does
            output["print"].append(section)
