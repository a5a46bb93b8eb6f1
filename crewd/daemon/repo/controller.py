"""The one owner of a repo's state. It applies one message at a time, saves, and then sets off what was asked for."""

import functools
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, Concatenate, ParamSpec

from crewd.conditional_hooks.running import Scope
from crewd.daemon.jobs import table
from crewd.daemon.jobs.context import Context, Shared
from crewd.daemon.repo import lifecycle
from crewd.daemon.repo.orders import Order
from crewd.daemon.repo.snapshot import Snapshot
from crewd.daemon.repo.state import Asker, State, World
from crewd.daemon.repo.turn import Turn
from crewd.daemon.runtime.queue import WorkQueue
from crewd.store import log, pins, records

_Arguments = ParamSpec("_Arguments")
_timers = WorkQueue[tuple["Controller", Callable[[Turn], None]]]("timer", 1, lambda key: key[0].send(key[1]))


class Controller:
    def __init__(self, state: State, shared: Shared) -> None:
        self.path = state.settings.path
        self.snapshot = Snapshot.of(state)
        self.context = Context(shared, self.send, lambda message: _timers.add((self, message)))
        self._state = state
        self._saved = state.memory()
        self._cancels: dict[str, threading.Event] = {}
        self._changed = threading.Condition(threading.Lock())

    def world(self) -> World:
        now, pinned, scope = time.time(), pins.current(), Scope(self.snapshot.config, self.snapshot.settings)
        listeners = functools.cache(lambda event: [hook.definition.name for hook in scope.hooks(event)])
        # The clock is asked after `now` is taken, so that no jump can fall between the two unseen.
        return World(now, self.context.shared.clock.jumped_at(), pins.PAUSE in pinned, pinned, listeners)

    def send(
        self,
        transition: Callable[Concatenate[Turn, _Arguments], None],
        *args: _Arguments.args,
        **kwargs: _Arguments.kwargs,
    ) -> None:
        """By the time this returns, the change is saved and shows in the snapshot."""
        with self._changed:
            turn = lifecycle.step(self._state, self.world(), lambda turn: transition(turn, *args, **kwargs))
            self._save(turn)
            for line in turn.log:
                (log.info if line.level == "info" else log.warning)(line.message, **line.fields)
            self._state, self.snapshot = turn.state, Snapshot.of(turn.state)
            for key in turn.cancelled:
                self._cancels[key].set()
            for order in turn.orders:
                self._cancels[order.key] = threading.Event()
                table.queue_for(order).add(functools.partial(self._run, order, self._cancels[order.key]))
            for delay, message in turn.timers:
                _timers.add((self, message), delay)
            for asker, answer in turn.answers:
                asker.set_result(answer)
            self._changed.notify_all()

    def ask(self, message: Callable[[Turn, Asker], None], timeout: float | None = None) -> Any:
        """Send a message that will be answered, and wait for the answer."""
        asker: Asker = Future()
        self.send(message, asker)
        return asker.result(timeout)

    def have_done(self, kind: str, timeout: float | None = None) -> None:
        """Wait for a job of this kind that begins after now."""
        self.ask(lambda turn, asker: turn.wish(kind, asker), timeout)

    def wait_for(self, condition: Callable[[Snapshot], object], timeout: float | None) -> bool:
        with self._changed:
            return bool(self._changed.wait_for(lambda: condition(self.snapshot), timeout))

    def _save(self, turn: Turn) -> None:
        memory = turn.state.memory()
        try:
            if memory != self._saved:
                records.save(self.path, memory)
            self._saved = memory
            turn.set_warning("cannot save its records", "")
        except OSError as error:
            turn.set_warning("cannot save its records", error.strerror or str(error))

    def _run(self, order: Order, cancel: threading.Event) -> None:
        self.send(self._job_ended, order, table.run(order, self.context, cancel))

    def _job_ended(self, turn: Turn, order: Order, result: object) -> None:
        del self._cancels[order.key]
        lifecycle.job_ended(turn, order, result)
