"""Non-recursive watches on paths that may be absent, replaced or linked. An event only says "look again"."""

import contextlib
import os
import sys
import threading
from collections.abc import Callable, Iterable
from typing import NamedTuple

from watchdog import events
from watchdog.observers import Observer
from watchdog.observers.api import ObservedWatch

_NAMES: list[type[events.FileSystemEvent]] = [
    *(events.DirCreatedEvent, events.DirDeletedEvent, events.DirMovedEvent, events.EventsLostEvent),
    *(events.FileCreatedEvent, events.FileDeletedEvent, events.FileMovedEvent),
    # FSEvents reports a new child folder in no other way; inotify would only add noise.
    *([events.DirModifiedEvent] if sys.platform == "darwin" else []),
]
_EDITS = [*_NAMES, events.FileModifiedEvent]
_ANY_NAME = "/"


class _Place(NamedTuple):
    folder: str
    inode: int
    edits: bool


class _Watch(events.FileSystemEventHandler):
    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.handle: ObservedWatch | None = None
        self.dead = False
        self.listeners: dict[str, tuple[set[str], Callable[[], object]]] = {}

    def dispatch(self, event: events.FileSystemEvent) -> None:
        touched = {os.fsdecode(event.src_path), os.fsdecode(event.dest_path)}
        # A folder made again often gets the same inode, so only this tells that the watch has lapsed.
        self.dead |= isinstance(event, events.DirDeletedEvent) and self.folder in touched
        names = set(map(os.path.basename, touched))
        for wanted, callback in list(self.listeners.values()):
            if self.folder in touched or _ANY_NAME in wanted or not wanted.isdisjoint(names):
                callback()


class Watchers:
    def __init__(self) -> None:
        self._observer = Observer()
        self._lock = threading.Lock()
        self._watches: dict[_Place, _Watch] = {}
        self._owned: dict[str, set[_Place]] = {}
        self._observer.start()

    def watch(self, owner: str, targets: Iterable[str], callback: Callable[[], object], *, edits: bool = False) -> None:
        """Replace `owner`'s watches. Raises OSError, after doing what it can, when the kernel has none left."""
        wanted: dict[_Place, set[str]] = {}
        for target in targets:
            folder, name = os.path.realpath(target), _ANY_NAME
            while not os.path.isdir(folder):
                folder, name = os.path.split(folder)
            with contextlib.suppress(OSError):
                wanted.setdefault(_Place(folder, os.stat(folder).st_ino, edits), set()).add(name)
        failure, added = None, False
        with self._lock:
            for place in self._owned.pop(owner, set()) - wanted.keys():
                if watch := self._watches.get(place):
                    watch.listeners.pop(owner, None)
                    if not watch.listeners:
                        self._drop(place)
            for place, names in wanted.items():
                try:
                    watch = self._ensure(place)
                except (FileNotFoundError, NotADirectoryError):
                    added = True
                except OSError as error:
                    failure = error
                else:
                    added |= owner not in watch.listeners
                    watch.listeners[owner] = names, callback
            self._owned[owner] = set(wanted)
        if added:  # something may have happened before the watch began
            callback()
        if failure:
            raise failure

    def _ensure(self, place: _Place) -> _Watch:
        if (watch := self._watches.get(place)) and not watch.dead:
            return watch
        # watchdog knows a watch by its path, and would hand back the one on the old folder.
        for stale in [other for other in self._watches if (other.folder, other.edits) == (place.folder, place.edits)]:
            for _, callback in self._drop(stale).listeners.values():
                callback()
        watch = _Watch(place.folder)
        watch.handle = self._observer.schedule(watch, place.folder, event_filter=_EDITS if place.edits else _NAMES)
        self._watches[place] = watch
        return watch

    def _drop(self, place: _Place) -> _Watch:
        watch = self._watches.pop(place)
        if watch.handle:
            with contextlib.suppress(KeyError, OSError):
                self._observer.unschedule(watch.handle)
        return watch
