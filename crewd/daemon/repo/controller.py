"""The one owner of a repo's state. It applies one message at a time, saves, and then sets off what was asked for."""

import functools
import operator
import threading
import time
from collections.abc import Callable
from typing import Any, Concatenate, ParamSpec

from crewd.conditional_hooks.running import Scope
from crewd.daemon.jobs.job import Caches, Context, Shared
from crewd.daemon.repo import lifecycle
from crewd.daemon.repo.snapshot import Snapshot, World
from crewd.daemon.repo.state import Asker, State, TrashRequest, TrashWish
from crewd.daemon.repo.turn import Started, Turn
from crewd.daemon.runtime.queue import WorkQueue
from crewd.messages.errors import CrewdError
from crewd.store import log, pins, records

_Rest = ParamSpec("_Rest")
_timers = WorkQueue[tuple["Controller", str]]("timer", 1, lambda key: key[0].send(Turn.wish, key[1]))
_pools: dict[type, WorkQueue[Callable[[], None]]] = {}


class Controller:
    def __init__(self, state: State, shared: Shared) -> None:
        self.path, self.snapshot, self.caches = state.settings.path, Snapshot.of(state), Caches(shared)
        self._state, self._saved, self._shared = state, state.to_store(), shared
        self._cancels: dict[str, threading.Event] = {}
        self._changed = threading.Condition(threading.Lock())

    def world(self) -> World:
        now, pinned, scope = time.time(), pins.current(), Scope(self.snapshot.config, self.snapshot.settings)
        listeners = functools.cache(lambda event: [hook.definition.name for hook in scope.hooks(event)])
        # The clock is asked after `now` is taken, so that no jump can fall between the two unseen.
        return World(now, self._shared.clock.jumped_at(), pins.PAUSE in pinned, pinned, listeners)

    def send(self, message: Callable[Concatenate[Turn, _Rest], None], *args: _Rest.args, **named: _Rest.kwargs) -> None:
        """By the time this returns, the change is saved and shows in the snapshot."""
        with self._changed:
            turn = lifecycle.step(self._state, self.world(), lambda turn: message(turn, *args, **named))
            self._save(turn)
            log.write(*turn.log)
            self._state, self.snapshot = turn.state, Snapshot.of(turn.state)
            for key in turn.cancelled:
                self._cancels[key].set()
            self._cancels = {key: self._cancels[key] for key in self._cancels.keys() & turn.state.running.keys()}
            for started in turn.started:
                self._start(started)
            for delay, kind in turn.timers:
                self.wish(kind, delay)
            for asker, answer in turn.answers:
                asker.set_result(answer)
            self._changed.notify_all()

    def wish(self, kind: str, delay: float = 0) -> None:
        """For a job of this kind. It does not wait, and repeats collapse."""
        _timers.add((self, kind), delay)

    def ask(self, message: Callable[[Turn, Asker], None], timeout: float | None = None) -> Any:
        """Send a message that will be answered, and wait for the answer."""
        self.send(message, asker := Asker())
        return asker.result(timeout)

    def ask_of_entry(self, id: str, what: TrashWish) -> Any:
        answer = self.ask(lambda turn, asker: lifecycle.trash.ask(turn, TrashRequest(asker, id, what)))
        if isinstance(answer, CrewdError):
            raise answer
        return answer

    def have_done(self, kind: str, timeout: float | None = None) -> None:
        """Wait for a job of this kind that begins after now."""
        self.ask(lambda turn, asker: turn.wish(kind, asker), timeout)

    def wait_for(self, condition: Callable[[Snapshot], object], timeout: float | None) -> bool:
        with self._changed:
            return bool(self._changed.wait_for(lambda: condition(self.snapshot), timeout))

    def _save(self, turn: Turn) -> None:
        try:
            if (memory := turn.state.to_store()) != self._saved:
                records.save(self.path, memory)
            self._saved = memory
            turn.set_warning("cannot save its records", "")
        except OSError as error:
            turn.set_warning("cannot save its records", error.strerror or str(error))

    def _start(self, started: Started) -> None:
        kind, cancel = type(started.job), threading.Event()
        context = Context(self.snapshot, cancel, self._shared, self.caches, self.send, self.wish)
        work = functools.partial(started.job.run, context)
        self._cancels[started.key] = cancel
        pool = _pools.get(kind) or _pools.setdefault(kind, WorkQueue(kind.__name__, kind.workers, operator.call))
        pool.add(lambda: self.send(lifecycle.job_ended, started, log.result_or_error(work, repo=self.path)))
