"""One message's worth of change: a draft of the state, and what is to be done once that is saved."""

from collections.abc import Callable
from typing import Literal

from msgspec import Struct, structs

from crewd.daemon.repo.orders import Order
from crewd.daemon.repo.snapshot import Snapshot
from crewd.daemon.repo.state import Asker, State, Tree, World
from crewd.model import hook_variables
from crewd.store.records import Event


class LogLine(Struct, frozen=True):
    level: Literal["info", "warning"]
    message: str
    fields: dict[str, object]


class Turn(Struct):
    state: State
    world: World
    orders: list[Order] = []
    cancelled: list[str] = []
    """Keys of running jobs."""
    timers: list[tuple[float, "Callable[[Turn], None]"]] = []
    """Messages to send after so many seconds."""
    answers: list[tuple[Asker, object]] = []
    log: list[LogLine] = []

    def snapshot(self) -> Snapshot:
        """Of the draft, whose later changes it does not follow."""
        return Snapshot.of(self.state.draft())

    def start(self, order: Order) -> None:
        assert order.key not in self.state.running
        self.state.running[order.key] = order
        self.orders.append(order)

    def is_running(self, *kinds: type[Order]) -> bool:
        return any(isinstance(order, kinds) for order in self.state.running.values())

    def wish(self, kind: str, asker: Asker | None = None) -> None:
        """Have one more job of this kind begin, however many ask for it meanwhile."""
        self.state.wanted.add(kind)
        if asker:
            self.state.askers[kind] = (*self.state.askers.get(kind, ()), asker)

    def take_wish(self, kind: str) -> bool:
        """Whether this kind of job is wanted and may start. If so, it is no longer wanted."""
        if kind not in self.state.wanted or kind in self.state.running:
            return False
        self.state.wanted.remove(kind)
        return True

    def change_tree(self, id: str, **changes: object) -> Tree:
        self.state.trees[id] = structs.replace(self.state.trees[id], **changes)
        return self.state.trees[id]

    def change_record(self, id: str, **changes: object) -> Tree:
        return self.change_tree(id, record=structs.replace(self.state.trees[id].record, **changes))

    def announce(self, event: str, variables: dict[str, str] | None = None) -> bool:
        """Queue an event for its conditional hooks. Returns whether there are any."""
        hooks = self.world.listeners(event)
        variables = variables or hook_variables(self.state.settings.path)
        self.state.outbox += tuple(Event(event, hook, variables) for hook in hooks)
        return bool(hooks)

    def info(self, message: str, **fields: object) -> None:
        self.log.append(LogLine("info", message, fields))

    def warning(self, message: str, **fields: object) -> None:
        self.log.append(LogLine("warning", message, fields))

    def set_warning(self, topic: str, message: str) -> None:
        """A standing warning for `status`; an empty message clears it. Only a change is logged."""
        if not message:
            self.state.warnings.pop(topic, None)
        elif self.state.warnings.get(topic) != message:
            self.state.warnings[topic] = message
            self.warning(topic, repo=self.state.settings.path, error=message)
