"""Running git so that it leaves no mark, starts no hook and stays off the network."""

import contextlib
import functools
import os
import threading
from collections.abc import Iterable, Iterator, Mapping

from crewd.messages import text
from crewd.messages.errors import GitError
from crewd.processes import process

OLDEST_VERSION = (2, 34)
_SETTINGS = (
    "core.fsmonitor=",
    "core.hooksPath=/dev/null",
    "gc.auto=0",
    "maintenance.auto=false",
    "log.showSignature=0",
)
_KEPT_VARIABLES = ("GIT_CONFIG_", "GIT_SSH", "GIT_SSL_", "GIT_EXEC_PATH", "GIT_PROXY_", "GIT_HTTP_")
_LONGEST_RECORD = 1 << 20
_TIMEOUT = 300
_ALWAYS = {"LC_ALL": "C", "GIT_OPTIONAL_LOCKS": "0", "GIT_NO_REPLACE_OBJECTS": "1", "GIT_TERMINAL_PROMPT": "0"}
_OFFLINE = {"GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": ""}
_NO_PROMPTS = {"GIT_ASKPASS": "", "SSH_ASKPASS_REQUIRE": "never", "SSH_ASKPASS": "false", "GCM_INTERACTIVE": "never"}


@functools.cache
def _program() -> str:
    return process.program("git")


def argv(git_dir: str, *args: str) -> list[str]:
    # An explicit directory, since a hook may have rewritten the worktree's `.git` file.
    return [_program(), f"--git-dir={git_dir}", *(part for item in _SETTINGS for part in ("-c", item)), *args]


def environment(*, online: bool = False) -> dict[str, str]:
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("GIT_") or k.startswith(_KEPT_VARIABLES)}
    return inherited | _ALWAYS | _NO_PROMPTS | ({} if online else _OFFLINE)


def git(
    git_dir: str,
    *args: str,
    tree: str | None = None,
    stdin: str = "",
    ok: tuple[int, ...] = (0,),
    env: Mapping[str, str] | None = None,
    online: bool = False,
    timeout: float = _TIMEOUT,
) -> str:
    command = argv(git_dir, *([f"--work-tree={tree}"] if tree else []), *args)
    done = process.run(command, os.fsencode(stdin), {**environment(online=online), **(env or {})}, tree or "/", timeout)
    if done.returncode not in ok:
        raise _failure(args, done.stderr)
    return os.fsdecode(done.stdout)


def records(
    git_dir: str, *args: str, stdin: str = "", end: str = "\n", ok: tuple[int, ...] = (0,), online: bool = False
) -> Iterator[str]:
    """git's output as it comes, for when there may be too much to hold. A very long record is cut short."""
    errors, rest, mark = bytearray(), b"", end.encode()
    with process.start(argv(git_dir, *args), environment(online=online) | {"GIT_FLUSH": "0"}) as child:
        assert child.stdout

        def feed() -> None:
            assert child.stdin and child.stderr
            with contextlib.suppress(BrokenPipeError), child.stdin:
                child.stdin.write(os.fsencode(stdin))
            errors.extend(child.stderr.read())

        feeder = threading.Thread(target=feed, daemon=True)
        feeder.start()
        try:
            with process.time_limit(child, _TIMEOUT):
                while chunk := os.read(child.stdout.fileno(), 1 << 16):
                    whole, found, rest = (rest[:_LONGEST_RECORD] + chunk).rpartition(mark)
                    if found:
                        yield from os.fsdecode(whole).split(end)
                child.wait()
        finally:
            process.kill(child)
            feeder.join()
    if child.returncode not in ok:
        raise _failure(args, bytes(errors))


def _failure(args: Iterable[str], errors: bytes) -> GitError:
    name = next(arg for arg in args if arg[0] != "-" and "=" not in arg)
    return GitError(f"git {name} failed: {complaint(errors)}")


def complaint(errors: bytes) -> str:
    lines = text.output_lines(errors) or ["it gave no reason"]
    return text.without_logins(next((line for line in lines if line.startswith(("fatal", "error"))), lines[-1]))[:300]


def lines(items: Iterable[str], end: str = "\n") -> str:
    return "".join(item + end for item in items)


def fields(output: str, end: str = "\0") -> list[str]:
    """Records that each end in `end`. `splitlines` would also cut at characters that names may hold."""
    return output.split(end)[:-1]


def checked_version() -> str:
    """Raises if git is too old."""
    found = git("/", "version").split()[2].split(".")[:2]
    if tuple(map(int, found)) < OLDEST_VERSION:
        oldest = ".".join(map(str, OLDEST_VERSION))
        raise GitError(f"git {'.'.join(found)} is too old", f"install git {oldest} or later")
    return ".".join(found)
