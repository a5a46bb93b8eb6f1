"""One message's worth of change: a draft of the state, and what is to be done once that is saved."""

from collections.abc import Callable
from typing import Any, TypeVar

from msgspec import Struct, structs

from crewd.daemon.jobs.job import Job
from crewd.daemon.repo.snapshot import Snapshot, World
from crewd.daemon.repo.state import Asker, State, Tree
from crewd.model import hook_variables
from crewd.store.log import Line
from crewd.store.records import Event

_Kind = TypeVar("_Kind", bound=Job[Any])


class Started(Struct, frozen=True):
    key: str
    job: Job[Any]
    ended: "Callable[[Turn, Any, Any], None] | None"
    """The transition that gets the job and its result, which is a `CrewdError` if it failed."""
    askers: tuple[Asker, ...]


class Turn(Struct):
    state: State
    world: World
    started: list[Started] = []
    cancelled: list[str] = []
    """Keys of running jobs."""
    timers: list[tuple[float, str]] = []
    """Kinds of job to wish for after so many seconds."""
    answers: list[tuple[Asker, object]] = []
    log: list[Line] = []

    def snapshot(self) -> Snapshot:
        """Of the draft, whose later changes it does not follow."""
        return Snapshot.of(self.state.draft())

    def wish(self, kind: str, *askers: Asker) -> None:
        """Have one more job of this kind begin, however many ask for it meanwhile. `askers` get its result."""
        self.state.wanted[kind] = self.state.wanted.get(kind, ()) + askers

    def may_start(self, kind: str) -> bool:
        return kind in self.state.wanted and kind not in self.state.running

    def start(self, key: str, job: _Kind, ended: "Callable[[Turn, _Kind, Any], None] | None" = None) -> None:
        assert key not in self.state.running
        self.state.running[key] = job
        self.started.append(Started(key, job, ended, self.state.wanted.pop(key, ())))

    def running(self, kind: type[_Kind]) -> list[_Kind]:
        return [job for job in self.state.running.values() if isinstance(job, kind)]

    def change_tree(self, id: str, **changes: object) -> Tree:
        self.state.trees[id] = structs.replace(self.state.trees[id], **changes)
        return self.state.trees[id]

    def change_record(self, id: str, **changes: object) -> Tree:
        return self.change_tree(id, record=structs.replace(self.state.trees[id].record, **changes))

    def remember(self, **changes: object) -> None:
        self.state.memory = structs.replace(self.state.memory, **changes)

    def announce(self, event: str, variables: dict[str, str] | None = None) -> bool:
        """Queue an event for its conditional hooks. Returns whether there are any."""
        variables = variables or hook_variables(self.state.settings.path)
        events = tuple(Event(event, hook, variables) for hook in self.world.listeners(event))
        self.remember(outbox=self.state.memory.outbox + events)
        return bool(events)

    def info(self, message: str, **fields: object) -> None:
        self.log.append(Line("info", message, fields))

    def warning(self, message: str, **fields: object) -> None:
        self.log.append(Line("warning", message, fields))

    def set_warning(self, topic: str, message: str) -> None:
        """A standing warning for `status`; an empty message clears it. Only a change is logged."""
        if not message:
            self.state.warnings.pop(topic, None)
        elif self.state.warnings.get(topic) != message:
            self.state.warnings[topic] = message
            self.warning(topic, repo=self.state.settings.path, error=message)
