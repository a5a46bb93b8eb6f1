"""Signals, read from a pipe: one that lands on another thread would not wake the main one from a lock."""

import os
import select
import signal


class Signals:
    def __init__(self) -> None:
        self._reading, writing = os.pipe()
        os.set_blocking(writing, False)
        signal.set_wakeup_fd(writing, warn_on_full_buffer=False)
        for number in signal.SIGTERM, signal.SIGINT, signal.SIGHUP:
            signal.signal(number, lambda *_: None)

    def wait(self, timeout: float) -> set[int]:
        return set(os.read(self._reading, 64)) if select.select([self._reading], [], [], timeout)[0] else set()
