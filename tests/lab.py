"""A throwaway home with a real repo, remote and daemon. Nothing here touches the real home directory."""

import contextlib
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import psutil

BIN = Path(sys.executable).parent
GITCONFIG = '[user]\nname=Dev\nemail=dev@example.invalid\n[protocol "file"]\nallow=always\n[core]\neditor=true\n'
IGNORED = ".claude/\n.env\n.env.local\nnode_modules/\n.venv/\nscratch/\ndist/\n*.out\n*.log\n"


def eventually(condition, timeout=30):
    """Poll until `condition()` is truthy, and return what it gave."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)
    return value


def write(path, content="x\n"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else os.fsencode(content))
    return path


def read(path):
    """The file's text, or "" while it does not exist."""
    try:
        return path.read_text()
    except FileNotFoundError:
        return ""


def is_running(pid):
    try:
        return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def contents(top):
    """Each file's bytes and mode, and each link's target, leaving out git's own files and dependencies."""
    found = {}
    for folder, subfolders, files in os.walk(top):
        subfolders[:] = [name for name in subfolders if name not in (".git", "node_modules")]
        for path in (Path(folder, name) for name in files + subfolders if name != ".git"):
            if path.is_symlink():
                found[str(path.relative_to(top))] = os.readlink(path)
            elif path.is_file():
                found[str(path.relative_to(top))] = path.read_bytes(), path.stat().st_mode
    return found


class Lab:
    def __init__(self, top, *init_options, branch="main"):
        self.top = Path(top).resolve()
        self.home = self.top / "home"
        self.crewd_home = self.top / "crewd"
        self.branch = branch
        self.env = {
            "PATH": f"{BIN}:{os.environ['PATH']}",
            "HOME": str(self.home),
            "CREWD_HOME": str(self.crewd_home),
            "LANG": "C.UTF-8",
            "GIT_CONFIG_NOSYSTEM": "1",
        }
        self.defaults = ['runner = "none"', "gc.auto = false", 'gc.activity_window = "0s"']
        self.daemon = None
        self._children = []
        self.crewd_home.mkdir(parents=True)
        write(self.home / ".gitconfig", GITCONFIG)
        self.new_repo("repo", *init_options)

    def new_repo(self, name, *init_options):
        """Make another repo with a remote. It becomes the one that the other methods act on."""
        self.repo, self.origin = self.home / "dev" / name, self.top / f"{name}.git"
        self.git("init", "-q", "--bare", "-b", self.branch, *init_options, self.origin, cwd=self.top)
        self.git("init", "-q", "-b", self.branch, *init_options, self.repo, cwd=self.top)
        write(self.repo / ".gitignore", IGNORED)
        write(self.repo / "lines", "".join(f"{number}\n" for number in range(1, 31)))
        self.git("remote", "add", "origin", self.origin)
        self.publish()
        self.git("remote", "set-head", "origin", self.branch)
        return self.repo

    # Processes

    def run(self, *argv, cwd=None, check=True, stdin="", env=None, timeout=120):
        done = subprocess.run(
            list(map(str, argv)),
            cwd=cwd or (self.repo if self.repo.is_dir() else self.top),
            env=self.env | (env or {}),
            input=stdin,
            capture_output=True,
            errors="surrogateescape",
            timeout=timeout,
        )
        assert not check or done.returncode == 0, f"{argv} exited {done.returncode}: {done.stdout}{done.stderr}"
        return done

    def spawn(self, *argv, cwd=None, **options):
        """Start a process that `close` ends."""
        options = {"stdin": subprocess.DEVNULL, "env": self.env} | options
        self._children.append(subprocess.Popen(list(map(str, argv)), cwd=cwd or self.top, **options))
        return self._children[-1]

    def git(self, *args, cwd=None, check=True, **options):
        return self.run("git", *args, cwd=cwd, check=check, **options).stdout.removesuffix("\n")

    def sh(self, script, cwd=None):
        return self.run("sh", "-ec", script, cwd=cwd).stdout.removesuffix("\n")

    def ctl(self, *args, **options):
        return self.run("crewctl", *args, **options)

    def json(self, *args, **options):
        return json.loads(self.ctl(*args, "--json", **options).stdout)

    def connect(self):
        connection = socket.socket(socket.AF_UNIX)
        alias = Path("/tmp", f"crewd-test-{os.urandom(8).hex()}")  # a socket's path has a short limit
        alias.symlink_to(self.crewd_home / "run")
        try:
            connection.connect(str(alias / "crewd.sock"))
        except OSError:
            connection.close()
            raise
        finally:
            alias.unlink()
        return connection

    def call(self, method, **params):
        """Straight to the socket, which is quicker than starting crewctl. Returns the whole reply."""
        with self.connect() as connection, connection.makefile("rb") as stream:
            request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
            connection.sendall(json.dumps(request, default=str).encode() + b"\n")
            if not (line := stream.readline()):
                raise ConnectionResetError
            return json.loads(line)

    # History

    def commit(self, where, files=None, message="work"):
        for name, content in (files or {}).items():
            (where / name).unlink() if content is None else write(where / name, content)
        self.git("add", "-A", cwd=where)
        self.git("commit", "-q", "--allow-empty", "-m", f"{message} {os.urandom(4).hex()}", cwd=where)

    def publish(self, files=None):
        self.commit(self.repo, files, "trunk")
        self.git("push", "-q", "origin", self.branch)

    def create(self, name="w", *start, root=None):
        path = (root or self.repo / ".claude/worktrees") / name
        self.git("worktree", "add", "-q", "--no-track", "-b", name, path, *start)
        return path

    def squash(self, name="w"):
        self.git("merge", "-q", "--squash", name)
        self.publish()

    def landed(self, name="w", root=None):
        """A worktree whose two commits have been squash-merged."""
        tree = self.create(name, root=root)
        self.commit(tree, {f"{name}.txt": "1\n"})
        self.commit(tree, {f"{name}.txt": "1\n2\n"})
        self.squash(name)
        return tree

    def backdate(self, tree, seconds):
        """Make it look as if nothing had happened in the worktree for so long."""
        then = time.time() - seconds
        for top in tree, Path(self.git("rev-parse", "--absolute-git-dir", cwd=tree)):
            for path in top, *top.rglob("*"):
                if path.name != "commondir":
                    os.utime(path, (then, then), follow_symlinks=False)

    def elsewhere(self, script):
        """Act on the remote from someone else's clone."""
        shutil.rmtree(self.top / "other", ignore_errors=True)
        self.git("clone", "-q", self.origin, self.top / "other")
        self.sh(script, cwd=self.top / "other")

    def repo_hook(self, command, folder="."):
        self.publish(
            {f"{folder}/.groundcrew/config.json": json.dumps({"version": 1, "hooks": {"prepareWorktree": command}})}
        )

    # The daemon

    def configure(self, *entry, defaults=(), top=(), repos=None):
        """`entry` has lines of each repo's entry. `self.defaults` turn off the sandbox, the window and the schedule."""
        lines = [*top, "[defaults]", *self.defaults, *defaults]
        for repo in [self.repo] if repos is None else repos:
            lines += ["[[repos]]", f"path = {json.dumps(str(repo), ensure_ascii=False)}", *entry]
        write(self.crewd_home / "config.draft", "\n".join(lines) + "\n").replace(self.crewd_home / "config.toml")

    def launch(self, *argv, **options):
        with open(self.top / "daemon.log", "ab") as log:
            self.daemon = self.spawn(*(argv or ["crewd"]), stderr=log, **options)

        def answers():
            assert self.daemon.poll() is None, read(self.top / "daemon.log")
            with contextlib.suppress(OSError):
                return self.call("status", refresh=True)

        eventually(answers, 120)

    def start(self, *entry, **settings):
        self.configure(*entry, **settings)
        self.launch()

    def stop(self, number=signal.SIGTERM):
        self.daemon.send_signal(number)
        return self.daemon.wait(30)

    def status(self, tree, refresh=True):
        rows = self.call("status", refresh=refresh)["result"]["worktrees"]
        return next((row for row in rows if row["path"] == str(tree)), None)

    def reasons(self, tree):
        return {reason["code"] for reason in self.call("why", path=tree)["result"]["gc"]["reasons"]}

    def prepared(self, tree):
        """The preparation's state, once it has ended."""
        return self.call("wait", path=tree, timeout=110)["result"]["state"]

    def gc(self, **params):
        return self.call("gc", **params)["result"]

    def trash(self):
        """The trash's entries, once each has been slimmed."""
        eventually(lambda: all(entry["holds"] for entry in self.call("trash")["result"]["entries"]))
        return self.call("trash")["result"]["entries"]

    def close(self):
        for child in self._children:
            child.terminate()
        for child in self._children:
            try:
                child.wait(20)
            except subprocess.TimeoutExpired:
                child.kill()
                child.wait()
