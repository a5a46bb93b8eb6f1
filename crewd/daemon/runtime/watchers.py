"""Non-recursive watches on paths that may be absent, replaced or linked. An event only says "look again"."""

import os
import sys
import threading
from collections.abc import Callable, Iterable
from typing import NamedTuple

from crewd.files import paths

if sys.platform == "darwin":
    from crewd.system.kqueue import Folders
else:
    from crewd.system.inotify import Folders

_ANY_NAME = "/"


class _Place(NamedTuple):
    folder: str
    edits: bool


class _Watch:
    def __init__(self, folders: Folders, place: _Place, inode: int) -> None:
        self.inode: int | None = inode
        """None once the watch has lapsed: a folder that is made again often gets the same inode."""
        self.listeners: dict[str, tuple[set[str], Callable[[], object]]] = {}
        self.end = folders.watch(place.folder, self.changed, edits=place.edits)

    def changed(self, names: set[str] | None) -> None:
        if names is None:
            self.inode = None
        for wanted, callback in list(self.listeners.values()):
            if names is None or _ANY_NAME in wanted or not wanted.isdisjoint(names):
                callback()


class Watchers:
    def __init__(self) -> None:
        self._folders = Folders()
        self._lock = threading.Lock()
        self._watches: dict[_Place, _Watch] = {}

    def watch(self, owner: str, targets: Iterable[str], callback: Callable[[], object], *, edits: bool = False) -> str:
        """Replace `owner`'s watches. Returns why any could not be set, as when the kernel has none left."""
        wanted: dict[_Place, set[str]] = {}
        for target in targets:
            folder, name = paths.real(target), _ANY_NAME
            while not os.path.isdir(folder):
                folder, name = os.path.split(folder)
            wanted.setdefault(_Place(folder, edits), set()).add(name)
        failure, may_have_missed = "", False
        with self._lock:
            for place, watch in list(self._watches.items()):
                if place not in wanted:
                    watch.listeners.pop(owner, None)
                if not watch.listeners:
                    self._watches.pop(place).end()
            for place, names in wanted.items():
                try:
                    watch = self._ensure(place)
                    may_have_missed |= owner not in watch.listeners
                    watch.listeners[owner] = names, callback
                except (FileNotFoundError, NotADirectoryError):
                    may_have_missed = True
                except OSError as error:
                    failure = str(error)
        if may_have_missed:
            callback()
        return failure

    def _ensure(self, place: _Place) -> _Watch:
        inode = os.stat(place.folder).st_ino
        if (watch := self._watches.get(place)) and watch.inode != inode:
            self._watches.pop(place).end()
            watch.changed(None)  # so that its other listeners watch again
        if place not in self._watches:
            self._watches[place] = _Watch(self._folders, place, inode)
        return self._watches[place]
