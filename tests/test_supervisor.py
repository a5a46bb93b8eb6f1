"""The supervisor as it is on macOS, where it is not given a hook's orphans."""

import shlex
import sys

from crewd.processes import process
from tests.lab import is_running, read

AS_ON_A_MAC = "from crewd import system; from crewd.system import macos; system.adopt_orphans = macos.adopt_orphans; "
AS_ON_A_MAC += "system.descendants = macos.descendants; from crewd.processes"


def test_an_orphan_that_ignores_sigterm_is_ended(monkeypatch, tmp_path):
    monkeypatch.setattr(process, "_SUPERVISOR", process._SUPERVISOR.replace("from crewd.processes", AS_ON_A_MAC))
    code = "import os, signal, time; signal.signal(15, signal.SIG_IGN); print(os.getpid(), flush=True); time.sleep(60)"
    command = f"({shlex.join([sys.executable, '-c', code])} >pid &); until test -s pid; do sleep 0.02; done"
    said = bytearray()
    assert process.supervise(process.Launch([*process.SHELL, command], {}, str(tmp_path)), 30, said.extend) is None, (
        said
    )
    assert not is_running(read(tmp_path / "pid"))
