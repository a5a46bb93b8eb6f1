"""crewctl on a real pseudo-terminal."""

import os
import pty
import select
import termios

from tests.lab import eventually


class Terminal:
    def __init__(self, lab, *argv, size=(24, 80), **env):
        self._controller, self._terminal = pty.openpty()
        termios.tcsetwinsize(self._terminal, size)
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), self._terminal)
        self._child = lab.spawn("crewctl", *argv, env=lab.env | {"TERM": "xterm"} | env, **streams)
        self._seen = bytearray()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._child.terminate()
        os.close(self._controller)
        os.close(self._terminal)
        print(self._seen.decode(errors="replace")[-3000:])

    def output(self):
        while select.select([self._controller], [], [], 0)[0]:
            self._seen.extend(os.read(self._controller, 65536))
        return self._seen.decode(errors="replace")

    def until(self, words):
        eventually(lambda: words in self.output())
        return self.output()

    def type(self, keys):
        os.write(self._controller, keys.encode())

    def exit_code(self):
        def ended():
            self.output()  # or the child may block on a full terminal
            return self._child.poll() is not None

        eventually(ended)
        return self._child.returncode
