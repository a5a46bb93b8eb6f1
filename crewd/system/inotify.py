"""Watching folders on Linux, through watchdog. `kqueue.py` is its twin."""

import contextlib
import os
from collections.abc import Callable

from watchdog import events
from watchdog.observers.inotify import InotifyObserver

_NAMES: list[type[events.FileSystemEvent]] = [
    *(events.DirCreatedEvent, events.DirDeletedEvent, events.DirMovedEvent, events.EventsLostEvent),
    *(events.FileCreatedEvent, events.FileDeletedEvent, events.FileMovedEvent),
]
_EDITS = [*_NAMES, events.FileModifiedEvent]


class _Handler(events.FileSystemEventHandler):
    def __init__(self, folder: str, changed: Callable[[set[str] | None], None]) -> None:
        self._folder, self._changed = folder, changed

    def dispatch(self, event: events.FileSystemEvent) -> None:
        touched = {os.fsdecode(event.src_path), os.fsdecode(event.dest_path)}
        self._changed(None if self._folder in touched else set(map(os.path.basename, touched)))


class Folders:
    def __init__(self) -> None:
        self._observer = InotifyObserver()
        self._observer.start()

    def watch(self, folder: str, changed: Callable[[set[str] | None], None], *, edits: bool) -> Callable[[], None]:
        """`changed` gets the names that came or went, or None once the watch has lapsed. Returns what ends it."""
        watch = self._observer.schedule(_Handler(folder, changed), folder, event_filter=_EDITS if edits else _NAMES)

        def end() -> None:
            with contextlib.suppress(KeyError, OSError):
                self._observer.unschedule(watch)

        return end
