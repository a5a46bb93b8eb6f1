"""The one place that starts processes."""

import contextlib
import marshal
import os
import selectors
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence

import msgspec
from msgspec import Struct

import crewd
from crewd.fence.hosts import Host
from crewd.files.locks import try_lock
from crewd.messages import text
from crewd.messages.errors import CrewdError

SHELL = ("/bin/sh", "-c")
_PACKAGE_FOLDERS = [os.path.dirname(os.path.abspath(package.__path__[0])) for package in (crewd, msgspec)]
# It starts without `site`, which is slow, so it is told where the packages are.
_SUPERVISOR = "import sys; sys.path += sys.argv[1:]; from crewd.processes.supervisor import main; main()"
# For a trusted program, and cheaper than the supervisor: it ends the process group when its stdin closes.
_LEASH = """exec 3<&0 </dev/null
(read -r _ <&3; trap '' TERM; kill -TERM 0; sleep 2; kill -KILL 0) >/dev/null 2>&1 &
"$@" 3<&-
status=$?
kill $! 2>/dev/null
exit $status"""
_TICK, _DEADLINES_EVERY = 0.05, 0.5

Sink = Callable[[bytes], object]


class Confinement(Struct, frozen=True):
    """Arguments for `crewd.system.confine.apply`."""

    version: int
    read: Sequence[str] = ()
    write: Sequence[str] = ()
    unix_sockets: bool = True
    network: bool = True


class Fence(Struct, frozen=True):
    """What `crewd.fence` needs to serve one command."""

    allowed: Sequence[Host]
    proxies: Mapping[str, str]
    """The user's own, by the keys `http`, `https` and `no`."""
    report: str
    """A file that gets a line for each host that is refused."""
    port: int = 0
    """The proxy's, on the loopback that the command sees."""
    direct_ports: Sequence[int] = ()
    """Ports of that loopback which lead to an allowed host with no word to the proxy."""
    names: Mapping[str, str] = {}
    """The host that each address of that loopback stands for."""
    listener: int | None = None
    """The proxy's socket. None for a bubblewrap command, whose sockets are made inside its sandbox."""


class Launch(Struct, frozen=True):
    argv: Sequence[str]
    env: Mapping[str, str]
    cwd: str
    confinement: Confinement | None = None
    linger: bool = False
    """Whether what it started in the background may outlive it."""
    nice: int = 0
    mend: str | None = None
    """An admin directory whose worktree's `.git` is put back afterwards, even if this process has died."""
    halt: "Launch | None" = None
    """What the caller must run afterwards, to end work that is not among this command's descendants."""
    linkable: Sequence[str] = ()
    """Folders between which it may make hard links, though it sees them as separate mounts."""
    fence: Fence | None = None
    trusted: bool = False
    """A program of crewd's own choosing, which only has to be ended on time. The other options do not apply."""


def program(name: str) -> str:
    if found := shutil.which(name):
        return os.path.abspath(found)
    raise CrewdError(f"{name} is not installed, or is not on PATH")


def start(
    argv: Sequence[str], env: Mapping[str, str] | None = None, cwd: str = "/", keep_fds: Sequence[int] = ()
) -> subprocess.Popen[bytes]:
    # Its own session: no terminal to prompt on, and one group to kill.
    pipe = subprocess.PIPE
    try:
        return subprocess.Popen(
            argv, stdin=pipe, stdout=pipe, stderr=pipe, env=env, cwd=cwd, start_new_session=True, pass_fds=keep_fds
        )
    except OSError as error:
        raise CrewdError(f"cannot run {argv[0]}: {error}") from None


def kill(child: subprocess.Popen[bytes]) -> None:
    if child.returncode is None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(child.pid, signal.SIGKILL)


class _Deadlines:
    """One thread for all children, since starting one for each would slow every short git command."""

    def __init__(self) -> None:
        self.due: dict[subprocess.Popen[bytes], float] = {}
        self._lock = threading.Lock()
        self._is_watching = False

    def add(self, child: subprocess.Popen[bytes], seconds: float) -> None:
        with self._lock:
            self.due[child] = time.monotonic() + seconds
            if not self._is_watching:
                threading.Thread(target=self._watch, name="deadlines", daemon=True).start()
                self._is_watching = True

    def _watch(self) -> None:
        never = threading.Event()  # unlike `time.sleep`, waiting on it also works under libfaketime
        while not never.wait(_DEADLINES_EVERY):
            with self._lock:
                for child, deadline in self.due.copy().items():
                    if deadline <= time.monotonic():
                        kill(child)
                if not self.due:
                    self._is_watching = False
                    return


_deadlines = _Deadlines()


@contextlib.contextmanager
def time_limit(child: subprocess.Popen[bytes], seconds: float) -> Iterator[None]:
    try:
        _deadlines.add(child, seconds)
        yield
    finally:
        del _deadlines.due[child]


def run(
    argv: Sequence[str], stdin: bytes = b"", env: Mapping[str, str] | None = None, cwd: str = "/", timeout: float = 60
) -> subprocess.CompletedProcess[bytes]:
    """Run a trusted program to its end."""
    deadline = time.monotonic() + timeout
    # Not `communicate`'s own timeout, which adds a millisecond of polling to every run.
    with start(argv, env, cwd) as child, time_limit(child, timeout):
        output, errors = child.communicate(stdin)
    if child.returncode < 0 and time.monotonic() >= deadline:
        raise CrewdError(f"{os.path.basename(argv[0])} gave no answer in {text.span(timeout)}")
    return subprocess.CompletedProcess(argv, child.returncode, output, errors)


def _start_supervised(launch: Launch, held: list[int]) -> subprocess.Popen[bytes]:
    if launch.trusted:
        return start([*SHELL, _LEASH, "sh", *launch.argv], launch.env, launch.cwd)
    child = start([sys.executable, "-I", "-S", "-X", "utf8", "-c", _SUPERVISOR, *_PACKAGE_FOLDERS], {}, keep_fds=held)
    assert child.stdin
    child.stdin.write(marshal.dumps(msgspec.to_builtins(launch, enc_hook=dict) | {"held": held}))
    child.stdin.flush()
    return child


def supervise(
    launch: Launch,
    timeout: float,
    output: Sink,
    errors: Sink | None = None,
    cancel: threading.Event | None = None,
    lock_file: str | None = None,
) -> str | None:
    """Run something that may misbehave. Returns how it failed, or None.

    `lock_file` is held until the whole process tree has gone, even if this process dies first.
    """
    cancel = cancel or threading.Event()
    deadline = time.monotonic() + timeout

    def interruption() -> str | None:
        if cancel.is_set():
            return "was cancelled"
        return f"timed out after {text.span(timeout)}" if time.monotonic() > deadline else None

    with contextlib.ExitStack() as stack:
        held = [stack.enter_context(open(lock_file, "ab")).fileno()] if lock_file else []
        while not all(map(try_lock, held)) and not interruption():
            cancel.wait(_TICK)
        if failure := interruption():
            return failure
        if launch.fence and launch.fence.listener is not None:
            held.append(launch.fence.listener)
        child = stack.enter_context(_start_supervised(launch, held))
        assert child.stdin and child.stdout and child.stderr
        selector = stack.enter_context(selectors.DefaultSelector())
        selector.register(child.stdout, selectors.EVENT_READ, output)
        selector.register(child.stderr, selectors.EVENT_READ, errors or output)
        while selector.get_map():
            # Something left running may keep the pipes open, so the end is the exit and one last read.
            ended = child.poll() is not None
            for key, _ in selector.select(0 if ended else _TICK):
                if chunk := os.read(key.fd, 1 << 17):
                    key.data(chunk)
                else:
                    selector.unregister(key.fileobj)
            if ended:
                break
            if not failure and (failure := interruption()):
                child.stdin.close()
        code = child.wait()
    return failure or (f"exited with status {code}" if code else None)
