"""Watches, on this machine's back end and on macOS's logic over a stand-in for the kernel's queue."""

import importlib
import os
import select
import sys
import threading
import time
import types

import pytest

from crewd.daemon.runtime import watchers
from tests.lab import eventually, write

WRITE, DELETE = 2, 1


class Queue:
    """Reports what kqueue(2) says that EVFILT_VNODE does for a folder, by looking at each descriptor in turn."""

    def __init__(self):
        self.seen = {}

    def control(self, changes, most, timeout=0):
        for change in changes or ():
            self.seen[change.ident] = self.look(change.ident)
        deadline, events = time.monotonic() + min(timeout, 0.1), []
        while most and not events and time.monotonic() < deadline:
            time.sleep(0.005)
            for descriptor, before in list(self.seen.items()):
                self.seen[descriptor] = now = self.look(descriptor)
                if now and now != before:
                    events.append(types.SimpleNamespace(ident=descriptor, fflags=WRITE if now[1] else DELETE))
        return events

    def look(self, descriptor):
        try:
            return os.fstat(descriptor).st_mtime_ns, os.fstat(descriptor).st_nlink
        except OSError:
            return None


@pytest.fixture(params=["native"] if sys.platform == "darwin" else ["native", "kqueue"])
def watching(request, monkeypatch):
    if request.param == "kqueue":
        names = {"NOTE_WRITE": WRITE, "NOTE_DELETE": DELETE, "NOTE_RENAME": 32, "NOTE_REVOKE": 64}
        for name, value in (names | {"EV_ADD": 1, "EV_CLEAR": 32, "FILTER_VNODE": -4}).items():
            monkeypatch.setattr(select, f"KQ_{name}", value, raising=False)
        monkeypatch.setattr(select, "kqueue", Queue, raising=False)
        monkeypatch.setattr(select, "kevent", lambda ident, *_: types.SimpleNamespace(ident=ident), raising=False)
        monkeypatch.setattr(os, "O_EVTONLY", os.O_RDONLY, raising=False)
        with monkeypatch.context() as patch:
            patch.setattr(sys, "platform", "darwin")
            kqueue = importlib.import_module("crewd.system.kqueue")
        monkeypatch.setattr(watchers, "Folders", kqueue.Folders)
    subject = watchers.Watchers()

    def watch(target, **options):
        """Returns an event that the next change sets."""
        changed = threading.Event()
        for _ in range(2):  # a new watch calls back at once
            changed.clear()
            subject.watch("owner", [str(target)], changed.set, **options)
        return changed

    yield watch
    subject.watch("owner", [], print)


def test_an_absent_folder_is_followed_as_it_comes_and_goes(watching, tmp_path):
    folder = tmp_path / "cafe\u0301" / "worktrees"
    inner = folder / "w"
    for change in folder.parent.mkdir, folder.mkdir, inner.mkdir, inner.rmdir, folder.rmdir, folder.mkdir, inner.mkdir:
        changed = watching(folder)
        change()
        eventually(changed.is_set)


def test_a_file_written_in_place_is_noticed_and_its_neighbours_are_not(watching, tmp_path):
    file, bystander = write(tmp_path / "config.toml"), watchers.Watchers()
    changed, neighbour_changed = watching(file, edits=True), threading.Event()
    bystander.watch("other", [str(tmp_path / "other")], neighbour_changed.set, edits=True)
    neighbour_changed.clear()
    write(tmp_path / "other")
    eventually(neighbour_changed.is_set)
    assert not changed.is_set()
    os.utime(write(file, "edited"), (1, 1))
    eventually(changed.is_set)
