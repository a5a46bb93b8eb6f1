"""Ending programs on time, also as on macOS, where the supervisor is not given a hook's orphans."""

import shlex
import sys

import pytest

from crewd.messages.errors import CrewdError
from crewd.processes import process
from tests.lab import eventually, is_running, read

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


def test_each_program_is_ended_at_its_own_deadline():
    with process.start(["sleep", "60"]) as patient, process.time_limit(patient, 60):
        with pytest.raises(CrewdError, match="gave no answer"):
            process.run(["sleep", "60"], timeout=0.1)
        assert patient.poll() is None
        process.kill(patient)


def test_a_trusted_program_that_ignores_sigterm_is_ended(tmp_path):
    launch = process.Launch([*process.SHELL, "trap '' TERM; echo $$ >pid; sleep 60"], {}, str(tmp_path), trusted=True)
    assert process.supervise(launch, 1, print) == "timed out after 1s"
    eventually(lambda: not is_running(read(tmp_path / "pid")), 20)
