"""Watching folders on macOS. `inotify.py` is its twin.

Neither of watchdog's back ends will do. FSEvents is always recursive, so it reports and remembers every file of every
install. Its kqueue one opens each child of a folder, which in the home directory sets off privacy prompts.
"""

import contextlib
import os
import select
import sys
import threading
from collections.abc import Callable

from msgspec import Struct

assert sys.platform == "darwin"

_LAPSED = select.KQ_NOTE_DELETE | select.KQ_NOTE_RENAME | select.KQ_NOTE_REVOKE
_EDITS_EVERY = 2
"""Seconds. A folder's own events say nothing of a file that is written in place."""


class _Watch(Struct):
    folder: str
    changed: Callable[[set[str] | None], None]
    edits: bool
    listing: dict[str, object] = {}

    def compare(self) -> None:
        """kqueue gives no names, so they come from the listing."""
        before, self.listing = self.listing, _listing(self.folder, self.edits)
        if names := {name for name, _ in before.items() ^ self.listing.items()}:
            self.changed(names)


def _listing(folder: str, edits: bool) -> dict[str, object]:
    found: dict[str, object] = {}
    with contextlib.suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            with contextlib.suppress(OSError):
                found[entry.name] = entry.inode(), edits and entry.stat(follow_symlinks=False).st_mtime_ns
    return found


class Folders:
    def __init__(self) -> None:
        self._queue = select.kqueue()
        self._watches: dict[int, _Watch] = {}
        threading.Thread(target=self._listen, name="watch", daemon=True).start()

    def watch(self, folder: str, changed: Callable[[set[str] | None], None], *, edits: bool) -> Callable[[], None]:
        descriptor = os.open(folder, os.O_EVTONLY)  # which keeps no volume from being ejected
        self._watches[descriptor] = _Watch(folder, changed, edits, _listing(folder, edits))
        notes = select.KQ_NOTE_WRITE | _LAPSED
        flags = select.KQ_EV_ADD | select.KQ_EV_CLEAR
        self._queue.control([select.kevent(descriptor, select.KQ_FILTER_VNODE, flags, notes)], 0)

        def end() -> None:
            del self._watches[descriptor]
            os.close(descriptor)

        return end

    def _listen(self) -> None:
        while True:
            notes = {event.ident: event.fflags for event in self._queue.control(None, 64, _EDITS_EVERY)}
            for descriptor, watch in list(self._watches.items()):
                if notes.get(descriptor, 0) & _LAPSED:
                    watch.changed(None)
                elif descriptor in notes or watch.edits:
                    watch.compare()
