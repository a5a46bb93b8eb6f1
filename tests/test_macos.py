"""macOS's logic, as far as any system can run it."""

import errno
import fcntl
import os
import socket
import subprocess
import sys
import threading
import time
import unicodedata

import psutil
import pytest

from crewd import system
from crewd.files import paths, privacy
from crewd.git import locate, registry
from crewd.git.reader import reading
from crewd.messages.errors import CrewdError
from crewd.system import macos
from tests.lab import eventually, write

SURPRISES = [RuntimeError("proc_pidinfo(PROC_PIDLISTFDS) 2/2 syscall failed"), SystemError("exception set"), OSError(0)]


@pytest.fixture
def sleeper(lab):
    """A process that works in the repo and has one of its files open."""
    with open(lab.repo / "lines") as file:
        return lab.spawn("sleep", "60", cwd=lab.repo, stdin=file)


def fail(monkeypatch, method, error, pid, times=10**6):
    real, left = getattr(psutil.Process, method), iter(range(times))

    def failing(process, *args, **options):
        if process.pid == pid and next(left, None) is not None:
            raise error
        return real(process, *args, **options)

    monkeypatch.setattr(psutil.Process, method, failing)


def used_by(pid):
    return {path for user, path in macos.paths_in_use() if user == pid}


def ended_pid():
    with subprocess.Popen(["true"]) as child:
        return child.pid


def test_a_process_is_seen_with_its_folder_and_files(lab, sleeper):
    assert {str(lab.repo), str(lab.repo / "lines")} <= used_by(sleeper.pid)
    assert macos.process_name(sleeper.pid) == system.process_name(sleeper.pid) == "sleep"
    assert sleeper.pid in macos.descendants() and "/" in macos.mount_points()


@pytest.mark.parametrize("error", SURPRISES, ids=lambda error: type(error).__name__)
def test_psutils_other_errors(lab, sleeper, monkeypatch, error):
    fail(monkeypatch, "cwd", error, sleeper.pid, times=1)
    fail(monkeypatch, "open_files", error, sleeper.pid, times=1)
    assert {str(lab.repo), str(lab.repo / "lines")} <= used_by(sleeper.pid)

    program = psutil.Process(sleeper.pid).exe()
    for method in "open_files", "name", "status":
        fail(monkeypatch, method, error, sleeper.pid)
    fail(monkeypatch, "children", error, os.getpid())
    assert used_by(sleeper.pid) == {str(lab.repo), program}
    assert macos.is_alive(sleeper.pid, "Mon Jan  1 00:00:00 2001")
    assert macos.process_name(sleeper.pid) == "a process" and macos.descendants() == []

    fail(monkeypatch, "cwd", error, sleeper.pid)
    with pytest.raises(OSError, match=f"where process {sleeper.pid} works"):
        used_by(sleeper.pid)


def test_a_mac_tells_a_live_lock_from_a_dead_or_reused_one(sleeper):
    assert macos.is_alive(sleeper.pid, time.ctime()) and macos.is_alive(sleeper.pid, None)
    assert not macos.is_alive(sleeper.pid, "Mon Jan  1 00:00:00 2001")
    assert not macos.is_alive(ended_pid(), time.ctime())


def test_a_lock_from_the_other_kind_of_system_holds():
    assert macos.is_alive(ended_pid(), "123456")
    assert system.is_alive(ended_pid(), time.ctime()) == (sys.platform == "linux")


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux sees into containers")
def test_linux_finds_the_owner_of_a_lock_in_a_container(lab, need):
    container = ("unshare", "--user", "--map-root-user", "--pid", "--fork", "--kill-child", "--mount-proc")
    need(lab.run(*container, "true", check=False).returncode == 0, "user namespaces")
    # An id that nothing has outside.
    script = f"echo {ended_pid() - 1} >/proc/sys/kernel/ns_last_pid; sleep 60 & cut -d' ' -f1,22 /proc/$!/stat; wait"
    agent = lab.spawn(*container, "sh", "-c", script, stdout=subprocess.PIPE, text=True)
    with agent.stdout:
        pid, start = agent.stdout.readline().split()
    assert system.is_alive(int(pid), start) and system.is_alive(int(pid), None)
    agent.kill()
    eventually(lambda: not system.is_alive(int(pid), start))


def test_a_files_lock_is_seen_without_being_taken(tmp_path):
    assert system.lock_holder(str(tmp_path / "lock")) is None
    with open(write(tmp_path / "lock")) as file:
        assert system.lock_holder(file.name) is None
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        assert system.lock_holder(file.name) in (0, os.getpid())


def test_the_other_end_of_a_socket_is_known():
    one, other = socket.socketpair()
    with one, other:
        assert (system.peer_pid(one), system.peer_uid(one)) == (os.getpid(), os.getuid())


@pytest.fixture
def forgiving_disk(monkeypatch):
    """Finds a name in any case and either Unicode form, as APFS does."""
    listdir = os.listdir

    def folded(name):
        return unicodedata.normalize("NFD", name).casefold()

    def on_disk(path):
        if not str(path).startswith("/"):
            return path
        found = "/"
        for name in str(path).split("/")[1:]:
            names = listdir(found) if os.access(f"{found}/", os.R_OK) else []
            found = os.path.join(found, next((other for other in names if folded(other) == folded(name)), name))
        return found

    for name in "stat", "lstat", "open", "listdir", "scandir":
        real = getattr(os, name)
        monkeypatch.setattr(os, name, lambda path, *args, real=real, **options: real(on_disk(path), *args, **options))


def test_paths_are_spelt_as_on_the_disk(lab, forgiving_disk):
    lab.new_repo(unicodedata.normalize("NFD", "café"))
    tree, typed = lab.create(), lab.home / "Dev/CAFÉ"
    assert paths.real(f"{typed}/New") == f"{lab.repo}/New"
    repo = locate.repo_around(f"{typed}/.Claude/worktrees/W")
    assert repo.path == str(lab.repo)

    # git keeps the spelling that `git worktree add` was given.
    write(lab.repo / ".git/worktrees/w/gitdir", f"{typed}/.claude/Worktrees/w/.git\n")
    write(tree / ".git", f"gitdir: {typed}/.git/worktrees/w\n")
    with reading(repo) as reader:
        assert [(found.path, found.fault) for found in registry.worktrees(repo, reader)] == [(str(tree), None)]


def test_a_folder_behind_a_privacy_prompt_and_then_denied(lab, monkeypatch):
    (lab.home / "Documents").mkdir()
    repo, answered = str(lab.repo.rename(lab.home / "Documents/repo")), threading.Event()
    monkeypatch.setenv("HOME", str(lab.home))
    monkeypatch.setattr(sys, "platform", "darwin")
    monkeypatch.setattr(privacy, "_PATIENCE", 0.2)

    def prompt(_):
        answered.wait()
        raise PermissionError(errno.EPERM, "Operation not permitted")

    def complaint():
        try:
            return locate.repo_at(repo) and ""
        except CrewdError as error:
            return str(error)

    with monkeypatch.context() as denying:
        denying.setattr(os, "listdir", prompt)
        assert "hold up access" in complaint() and "Full Disk Access" in complaint()
        answered.set()
        eventually(lambda: "deny access" in complaint())
    eventually(lambda: not complaint())
