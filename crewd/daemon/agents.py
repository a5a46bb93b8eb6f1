"""Agents' events: making them wait for their worktree, and firing hooks on their tool calls."""

import collections
import re
import threading
import time
from collections.abc import Callable

from msgspec import Struct

from crewd.conditional_hooks import fire, sources
from crewd.conditional_hooks.fire import Firing, Occasion
from crewd.conditional_hooks.format import Hook
from crewd.daemon import events, noticing, preparing
from crewd.daemon.advice import advice
from crewd.daemon.crew import Crew
from crewd.daemon.keeper import Keeper
from crewd.git import locate
from crewd.model import hook_variables
from crewd.store import log
from crewd.store.records import Record

_VALUE = r"""(?:"[^"]{0,500}"|'[^']{0,500}'|\S{1,500})"""
_OPTIONS = rf"(?:\s+(?:-[CcR]|--repo|--git-dir|--work-tree)\s+{_VALUE}|\s+--\S{{1,200}}){{0,8}}"
_MERGE_SHAPED = re.compile(
    rf"\b(?:(?:gh|glab){_OPTIONS}\s+[pm]r{_OPTIONS}\s+merge|git{_OPTIONS}\s+(?:merge|pull))(?![-\w])"
)
_CALLS_REMEMBERED, _COMMAND_REMEMBERED = 500, 30_000
_SAVE_ACTIVITY_EVERY = 60


class ToolCall(Struct, frozen=True):
    cwd: str
    events: tuple[str, ...]
    id: str = ""
    tool: str = ""
    command: str | None = None
    failed: bool = False


class Said(Struct):
    """What conditional hooks had to say."""

    append: list[str] = []
    print: list[str] = []
    warnings: list[str] = []


class _Memory(Struct):
    """What a tool call's second event needs from its first."""

    command: str | None
    fired: set[str] = set()


class Agents:
    def __init__(self, crew: Crew) -> None:
        self._crew = crew
        self._lock = threading.Lock()
        self._calls: collections.OrderedDict[tuple[str, str], _Memory] = collections.OrderedDict()

    def arrive(self, cwd: str, timeout: float, hung_up: Callable[[], bool]) -> list[str]:
        """Wait for the worktree that an agent is starting in. Returns what it should know."""
        keeper, worktree = noticing.lookup(self._crew, cwd)
        record = keeper.record(worktree.id) if keeper and worktree else None
        if not (keeper and worktree and record and record.managed):
            return []
        _note_activity(keeper, record)
        paused = self._crew.paused
        if record.state == "adopted" and not paused:
            preparing.ask(self._crew, keeper, worktree.id)
        stalled = paused and record.state == "queued" and not record.asked
        if not preparing.wait(self._crew, keeper, worktree.id, 0 if stalled else timeout, hung_up):
            return []
        return [f"crewd: {line}" for line in advice(keeper, worktree, record, stalled)]

    def tool_called(self, call: ToolCall) -> Said:
        crew = self._crew
        keeper, worktree = noticing.lookup(crew, call.cwd, fresh=False)
        if keeper and worktree and (record := keeper.record(worktree.id)):
            _note_activity(keeper, record)
        if keeper and call.command and is_merge_shaped(call.command):
            crew.fetches.add(keeper.path)
            crew.sweeps.add(keeper.path)
        memory = self._remember(call)
        if crew.paused or not sources.load(crew.config, keeper.path if keeper else None).active(*call.events):
            return Said()
        return self._fire(call, memory)

    def _remember(self, call: ToolCall) -> _Memory:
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

    def _fire(self, call: ToolCall, memory: _Memory) -> Said:
        keeper, worktree = noticing.lookup(self._crew, call.cwd)
        record = keeper.record(worktree.id) if keeper and worktree else None
        variables = hook_variables(keeper.path if keeper else "")
        if keeper and worktree and record:
            variables = keeper.variables(worktree.id, record)
        root, said = locate.checkout_around(call.cwd), Said()
        for hook in sources.load(self._crew.config, keeper.path if keeper else None).active(*call.events):
            event = next(event for event in call.events if event in hook.definition.events)
            occasion = Occasion(
                event, call.cwd, root, variables, call.tool, call.command or memory.command, call.failed
            )
            if _matches(hook, occasion, said) and self._is_first_time(hook, memory):
                _tell(said, events.run(self._crew, keeper, hook, occasion), event)
        return said

    def _is_first_time(self, hook: Hook, memory: _Memory) -> bool:
        with self._lock:
            first = hook.definition.name not in memory.fired
            memory.fired.add(hook.definition.name)
        return first


def is_merge_shaped(command: str) -> bool:
    return _MERGE_SHAPED.search(command) is not None


def _matches(hook: Hook, occasion: Occasion, said: Said) -> bool:
    try:
        return fire.matches(hook, occasion)
    except TimeoutError:
        hook.was_slow.set()
        said.warnings.append(f'conditional hook "{hook.definition.name}" was passed over: its regex is too slow')
        log.warning("conditional hook's regex is too slow", hook=hook.definition.name)
        return False


def _tell(said: Said, firing: Firing, event: str) -> None:
    name, run = firing.hook.definition.name, firing.hook.definition.run
    if firing.failure:
        if not run.ignore_failure:
            said.warnings.append(f'conditional hook "{name}" {firing.failure}')
    elif firing.output:
        section = f"[{name}]\n{firing.output}"
        if run.append_to_tool_result:
            said.append.append(section)
        if run.print or (run.print is None and event == "tool_execution_end"):  # as Pi's extension does
            said.print.append(section)


def _note_activity(keeper: Keeper, record: Record) -> None:
    before, record.agent_seen = record.agent_seen, time.time()
    if before // _SAVE_ACTIVITY_EVERY != record.agent_seen // _SAVE_ACTIVITY_EVERY:
        with keeper.records.editing():  # which saves it
            pass
