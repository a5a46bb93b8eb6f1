"""Agents' events: making them wait for their worktree, and firing hooks on their tool calls."""

import collections
import re
import threading
import time
from collections.abc import Callable

from msgspec import Struct

from crewd.daemon import events, noticing, preparing
from crewd.daemon.advice import advice
from crewd.daemon.crew import Crew
from crewd.daemon.keeper import Keeper
from crewd.git import locate
from crewd.hooks import fire, sources
from crewd.hooks.fire import Occasion
from crewd.model import hook_variables
from crewd.store import log
from crewd.store.records import Record

_MERGE_SHAPED = re.compile(
    r"""\b(?:gh\s+pr|glab\s+mr)\s+merge\b|\bgit(?:\s+-[Cc]\s+(?:"[^"]{0,500}"|\S{1,500})|\s+--\S{1,200}){0,8}\s+(?:merge|pull)(?![-\w])"""
)
_CALLS_REMEMBERED = 2000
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


class Agents:
    def __init__(self, crew: Crew) -> None:
        self._crew = crew
        self._lock = threading.Lock()
        self._calls: collections.OrderedDict[str, tuple[str | None, set[str]]] = collections.OrderedDict()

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
        if not preparing.wait(self._crew, keeper, worktree.id, 0 if paused else timeout, hung_up):
            return []
        return [f"crewd: {line}" for line in advice(keeper, worktree, record, paused)]

    def tool_called(self, call: ToolCall) -> Said:
        crew = self._crew
        keeper, worktree = noticing.lookup(crew, call.cwd, fresh=False)
        if keeper and worktree and (record := keeper.record(worktree.id)):
            _note_activity(keeper, record)
        if keeper and call.command and _MERGE_SHAPED.search(call.command):
            crew.fetches.add(keeper.path)
            crew.sweeps.add(keeper.path)
        if not sources.load(crew.config, keeper.path if keeper else None).active(*call.events) or crew.paused:
            self._remember(call)
            return Said()
        return self._fire(call)

    def _remember(self, call: ToolCall) -> tuple[str | None, set[str]]:
        """The call's command, which its second event lacks, and the hooks that it has fired."""
        if not call.id:
            return call.command, set()
        with self._lock:
            kept = self._calls.setdefault(call.id[:200], (call.command and call.command[:4000], set()))
            if len(self._calls) > _CALLS_REMEMBERED:
                self._calls.popitem(last=False)
        return call.command or kept[0], kept[1]

    def _fire(self, call: ToolCall) -> Said:
        keeper, worktree = noticing.lookup(self._crew, call.cwd)
        record = keeper.record(worktree.id) if keeper and worktree else None
        variables = hook_variables(keeper.path if keeper else "")
        if keeper and worktree and record:
            variables = keeper.variables(worktree.id, record)
        command, fired = self._remember(call)
        root, said = locate.checkout_around(call.cwd), Said()
        for hook in sources.load(self._crew.config, keeper.path if keeper else None).active(*call.events):
            name, run = hook.definition.name, hook.definition.run
            event = next(event for event in call.events if event in hook.definition.events)
            occasion = Occasion(event, call.cwd, root, variables, call.tool, command, call.failed)
            try:
                if not fire.matches(hook, occasion):
                    continue
            except TimeoutError:
                said.warnings.append(f'conditional hook "{name}" was passed over: its regex is too slow')
                self._crew.warnings[f"hook {name}"] = said.warnings[-1]
                log.warning("conditional hook's regex is too slow", hook=name)
                continue
            with self._lock:
                repeated = name in fired
                fired.add(name)
            if repeated or not (firing := events.run(self._crew, keeper, hook, occasion)):
                continue
            if firing.failure and not run.ignore_failure:
                said.warnings.append(f'conditional hook "{name}" {firing.failure}')
            elif firing.output and not firing.failure:
                said.append += [f"[{name}]\n{firing.output}"] * run.append_to_tool_result
                said.print += [f"[{name}]\n{firing.output}"] * run.print
        return said


def _note_activity(keeper: Keeper, record: Record) -> None:
    before, record.agent_seen = record.agent_seen, time.time()
    if before // _SAVE_ACTIVITY_EVERY != record.agent_seen // _SAVE_ACTIVITY_EVERY:
        with keeper.records.editing():
            pass
