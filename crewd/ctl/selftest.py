"""The main job, end to end, on a scratch repo with a scratch daemon. Nothing of the user's is touched."""

import contextlib
import json
import os
import platform
import shlex
import site
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import tomli_w

from crewd import __version__
from crewd.config import load
from crewd.ctl.install import shipped
from crewd.files import folders, paths
from crewd.messages import text
from crewd.messages.errors import CrewdError
from crewd.processes import process
from crewd.runners import choice

_NOTICES_WITHIN, _ANSWERS_WITHIN = 5, 20
_INHERITED = ("PATH", "LANG", "LC_", "TMPDIR", "USER", "LOGNAME", "PYTHON", "DEVELOPER_DIR")
_UNCONFINED = {"none": 'runner = "none" confines nothing', "sdx": "sdx needs a sandbox that was made for the repo"}
_GITCONFIG = "[user]\nname = Self-test\nemail = self-test@example.invalid\n"
_OWN_FILES = {".env": "SETTING=1\n", "work": "committed\n", "notes.local": "ignored, and nowhere else\n"}


class Check(NamedTuple):
    name: str
    ok: bool
    detail: str


def run() -> list[Check]:
    """Stops at the first failure, since each step builds on the one before, and then adds the daemon's last words."""
    checks = [Check("machine", True, _machine())]
    top = Path(paths.real(tempfile.mkdtemp(prefix="crewd-self-test-")))
    with contextlib.ExitStack() as cleanup:
        cleanup.callback(folders.delete, str(top))
        job = _Job(top, _runner(), cleanup)
        for step in job.start, job.watch, job.copy, job.confine, job.occupy, job.prove, job.collect, job.restore:
            try:
                checks.append(Check(step.__name__, True, step()))
            except (CrewdError, OSError) as error:
                checks.append(Check(step.__name__, False, str(error)))
                checks += (Check("log", False, line) for line in job.last_words())
                break
    return checks


def _machine() -> str:
    system = f"macOS {platform.mac_ver()[0]}" if platform.system() == "Darwin" else platform.platform()
    return f"crewd {__version__}, Python {platform.python_version()}, {system}, {platform.machine()}"


def _runner() -> str:
    try:
        return load.load().settings.defaults.runner
    except CrewdError:
        return "auto"


def _expect(condition: object, complaint: str) -> None:
    if not condition:
        raise CrewdError(complaint)


def _wait_for(condition: Callable[[], object], seconds: float, complaint: str) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        _expect(time.monotonic() < deadline, f"{complaint} within {text.span(seconds)}")
        time.sleep(0.03)


def _end(child: subprocess.Popen[bytes]) -> None:
    child.terminate()
    with process.time_limit(child, _ANSWERS_WITHIN):
        child.communicate()


class _Job:
    """Each step returns what it saw, or raises what went wrong."""

    def __init__(self, top: Path, runner: str, cleanup: contextlib.ExitStack) -> None:
        self._runner, self._cleanup = runner, cleanup
        self._home, self._crewd_home, self._origin = top / "home", top / "crewd", str(top / "origin.git")
        self._repo = self._home / "repo"
        self._tree = self._repo / ".claude/worktrees/w"
        self._env = {name: value for name, value in os.environ.items() if name.startswith(_INHERITED)}
        self._env |= {"HOME": str(self._home), "CREWD_HOME": str(self._crewd_home), "GIT_CONFIG_NOSYSTEM": "1"}
        self._env["PYTHONUSERBASE"] = site.getuserbase()  # crewd itself may be installed in the real home

    def start(self) -> str:
        self._repo.mkdir(parents=True)
        (self._home / ".gitconfig").write_text(_GITCONFIG)
        (self._home / "private").write_text("not for hooks\n")
        (self._repo / ".gitignore").write_text(".claude/\n.env\n*.local\n")
        (self._repo / ".env").write_text(_OWN_FILES[".env"])
        self._git("init", "-b", "main")
        self._git("add", ".")
        self._git("commit", "-m", "Begin")
        self._git("clone", "--bare", ".", self._origin)
        self._git("remote", "add", "origin", self._origin)
        self._configure()
        daemon = process.start([*shipped.command("crewd"), "--quiet"], self._env)
        self._cleanup.callback(_end, daemon)

        def answers() -> bool:
            if daemon.poll() is not None and daemon.stderr:
                raise CrewdError(f"the daemon ended: {' '.join(text.output_lines(daemon.stderr.read())[-3:])}")
            return self._run(*shipped.command("crewctl"), "status", "--refresh").returncode == 0

        _wait_for(answers, _ANSWERS_WITHIN, "the daemon did not answer")
        case = "ignores" if (self._home / "PRIVATE").exists() else "minds"
        return f"a scratch daemon answers; {self._git('version')}; the disk {case} case"

    def _configure(self) -> None:
        private, outside = (shlex.quote(str(path)) for path in (self._home / "private", self._repo / "outside"))
        hook = f"echo ran >ran.local; cat {private} >read.local; (echo written >{outside}); true"
        repo = {
            "path": str(self._repo),
            "runner": "none" if self._runner in _UNCONFINED else self._runner,
            "hooks": {"prepare_worktree": hook},
            "gc": {"auto": False, "activity_window": "0s"},
        }
        self._crewd_home.mkdir()
        (self._crewd_home / "config.toml").write_text(tomli_w.dumps({"repos": [repo]}))

    def watch(self) -> str:
        self._git("worktree", "add", "-b", "w", str(self._tree))
        # Plain `status` only reads what the daemon already knows; any other question would make it look.
        _wait_for(lambda: self._ask("status")["worktrees"], _NOTICES_WITHIN, "a new worktree was not noticed")
        return "a new worktree was noticed without asking"

    def copy(self) -> str:
        self._run(*shipped.command("crewctl"), "wait", str(self._tree))
        if self._why()["prepare"]["state"] == "ready" or (self._tree / ".env").exists():
            _expect(self._is_intact(".env"), ".env did not arrive in the worktree")
            return ".env arrived in it"
        raise CrewdError(f"it was not prepared: {self._why()['prepare']['detail']}")

    def confine(self) -> str:
        prepared = self._why()["prepare"]
        _expect(prepared["state"] == "ready", f"its hook failed: {prepared['detail']}")
        _expect((self._tree / "ran.local").exists(), "its hook did not run")
        if self._runner in _UNCONFINED:
            return f"its hook ran, but no sandbox was tried: {_UNCONFINED[self._runner]}"
        _expect(not (self._tree / "read.local").read_text(), "its hook could read a private file in the home folder")
        _expect(not (self._repo / "outside").exists(), "its hook could write to the main checkout")
        return f"its hook ran under {choice.choose(self._runner)}, and could not read or write outside"

    def occupy(self) -> str:
        visitor = process.start([process.program("sleep"), "120"], cwd=str(self._tree))
        try:
            _expect("in_use" in self._reasons(), "a process that works in it was not seen")
        finally:
            _end(visitor)
        return "a process that works in it was seen"

    def prove(self) -> str:
        for name in "work", "notes.local":
            (self._tree / name).write_text(_OWN_FILES[name])
        self._git("-C", str(self._tree), "add", "work")
        self._git("-C", str(self._tree), "commit", "-m", "Work")
        _expect((state := self._why()["merge"]["state"]) == "unmerged", f"new work was called {state}")
        # Pushed to another spelling of the address, so that only crewd's own fetch can learn of it.
        squash = self._git("commit-tree", "-p", "main", "-m", "Squash", "w^{tree}")
        self._git("push", f"{self._origin}/.", f"{squash}:refs/heads/main")
        self._ask("pin", str(self._tree))
        warnings = self._ask("force-gc")["warnings"]
        merge = self._why()["merge"]
        _expect(merge["commit"] == squash, "; ".join([f"squashed work was called {merge['state']}", *warnings]))
        return "its squash on the remote was fetched and proven"

    def collect(self) -> str:
        self._ask("unpin", str(self._tree))
        self._ask("force-gc")
        if self._tree.exists():
            raise CrewdError(f"it was kept: {'; '.join(self._reasons().values())}")
        _expect(not self._git("branch", "--list", "w"), "its branch was left behind")
        return "it moved into the trash, with its branch"

    def restore(self) -> str:
        self._ask("restore", str(self._tree))
        damaged = [name for name in _OWN_FILES if not self._is_intact(name)]
        _expect(not damaged, f"it came back without {text.some(damaged)}")
        status = self._git("-C", str(self._tree), "status", "--porcelain", "--branch")
        _expect(status == "## w", f"it came back as {status!r}")
        return "it came back whole, ignored files too"

    def last_words(self) -> list[str]:
        try:
            return (self._crewd_home / "state/logs/crewd.log").read_text(errors="replace").splitlines()[-5:]
        except OSError:
            return []

    def _is_intact(self, name: str) -> bool:
        return (self._tree / name).is_file() and (self._tree / name).read_text() == _OWN_FILES[name]

    def _why(self) -> Any:
        return self._ask("why", str(self._tree))

    def _reasons(self) -> dict[str, str]:
        return {reason["code"]: reason["detail"] for reason in self._why()["gc"]["reasons"]}

    def _ask(self, *args: str) -> Any:
        return json.loads(self._output(*shipped.command("crewctl"), *args, "--json"))

    def _git(self, *args: str) -> str:
        return self._output(process.program("git"), *args)

    def _output(self, *argv: str) -> str:
        done = self._run(*argv)
        complaint = " ".join(text.output_lines(done.stderr or done.stdout)[-3:])
        _expect(done.returncode == 0, f"{os.path.basename(argv[0])} failed: {complaint}")
        return os.fsdecode(done.stdout).strip()

    def _run(self, *argv: str) -> subprocess.CompletedProcess[bytes]:
        return process.run(argv, env=self._env, cwd=str(self._repo), timeout=_ANSWERS_WITHIN)
