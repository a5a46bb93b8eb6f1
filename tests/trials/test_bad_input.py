"""Bad input gets a clear refusal, and the daemon carries on."""

import contextlib
import json
import os
import pwd
import re
import resource
import subprocess
import sys

import psutil
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from crewd import wire
from crewd.collect import guards
from crewd.conditional_hooks import format
from crewd.config import load, secrets, tables
from crewd.config.schema import RepoSettings
from crewd.daemon.rpc.handlers import Handlers
from crewd.messages.errors import CrewdError
from crewd.prepare import plan
from tests.lab import contents, eventually, read, write
from tests.trials import LONG

fuzz = settings(
    max_examples=5000 if LONG else 120,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
TEXT = st.text(st.characters(), max_size=12) | st.sampled_from(
    ["/", "/\ud800", "\0", "30m", "-1s", "(", "a{99999}", "bash"]
)


def values(keys, leaves=()):
    plain = st.none() | st.booleans() | st.integers() | st.floats() | TEXT | st.sampled_from([1, *leaves])
    return st.recursive(
        plain, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(keys), inner, max_size=5)
    )


def test_the_socket(lab):
    tree = lab.create()
    lab.start()
    methods = [name for name in vars(Handlers) if not name.startswith("_")]
    keys = ["path", "paths", "id", "ids", "timeout", "branch", "skip", "tool", "events", "command", "refresh", "pinned"]
    params = st.dictionaries(st.sampled_from(keys), values(keys, [str(tree), str(lab.repo)]), max_size=3)
    calls = st.fixed_dictionaries(
        {
            "jsonrpc": st.just("2.0"),
            "id": st.just(1),
            "method": st.sampled_from([*methods, "_repo", "__init__"]),
            "params": params,
        }
    )
    shapes = values(["jsonrpc", "method", "params"], ["2.0", "ping"]).map(
        lambda v: v | {"id": 1} if isinstance(v, dict) else v
    )

    @fuzz
    @given((calls | calls | shapes).map(lambda value: json.dumps(value).encode()) | st.binary())
    def send(line):
        with lab.connect() as connection, connection.makefile("rb") as stream:
            connection.sendall(line.replace(b"\n", b" ") + b"\n")
            reply = json.loads(stream.readline())
        assert "result" in reply or reply["error"]["code"] != wire.INTERNAL_ERROR, reply

    send()
    assert lab.status(tree)


def test_limits_under_a_memory_cap(lab):
    lab.configure()
    lab.launch(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (600_000_000,) * 2))

    def refusal(*chunks):
        with lab.connect() as connection, connection.makefile("rb") as stream:
            with contextlib.suppress(BrokenPipeError, ConnectionResetError):
                for chunk in chunks:
                    connection.sendall(chunk)
            return json.loads(stream.readline())["error"]["message"]

    assert "larger than the limit" in refusal(*[b"x" * 1_000_000] * 2000)
    assert "nested deeper" in refusal(b"[" * 1_000_000, b"\n")
    assert "nested deeper" in refusal(b"[" * 70, b"]" * 70, b"\n")
    for content, cause in ("a" + ".a" * 400_000 + "=1", "nested deeper"), ("a=" + "[" * 400_000, "nested deeper"):
        write(lab.crewd_home / "config.toml", content)
        assert cause in lab.call("reload")["error"]["message"]
    os.truncate(lab.crewd_home / "config.toml", 10**10)
    assert "larger than the limit" in lab.call("reload")["error"]["message"]
    assert psutil.Process(lab.daemon.pid).memory_info().rss < 150_000_000


def test_too_many_clients_are_turned_away(lab):
    lab.start()
    with contextlib.ExitStack() as stack:
        for _ in range(wire.MAX_CLIENTS):
            stack.enter_context(lab.connect())
        assert "limit of 256 clients" in lab.ctl("status", check=False).stderr
    eventually(lambda: lab.ctl("status", check=False).returncode == 0)


@pytest.fixture
def here(lab, monkeypatch):
    for name in "HOME", "CREWD_HOME":
        monkeypatch.setenv(name, lab.env[name])
    return lab.crewd_home


def names_the_file(parse, file, content):
    write(file, content).chmod(0o600)
    try:
        parse()
    except CrewdError as error:
        assert file.name in str(error)


def test_settings_and_secrets(here):
    keys = st.sampled_from(
        [*tables.keys(RepoSettings), "gc", "gc.auto.x", "max_hooks", "project_dir", "repos", "defaults"]
    )
    value = values(["a"], ["~nobody-here", "auto"]).map(lambda item: json.dumps(item).replace(":", "="))
    line = st.sampled_from(["[defaults]", "[[repos]]", "[repos]", 'path = "/x"']) | st.builds(
        "{} = {}".format, keys, value
    )

    @fuzz
    @given(st.lists(line, max_size=5).map("\n".join).map(str.encode) | st.binary())
    def parse(content):
        names_the_file(load.load, here / "config.toml", content)
        names_the_file(secrets.read_file, here / "secrets.env", content)

    parse()


def test_both_json_formats(here):
    keys = [
        "version",
        "hooks",
        "prepareWorktree",
        "name",
        "events",
        "when",
        "run",
        "command",
        "regex",
        "timeout",
        "enabled",
    ]
    hook = st.fixed_dictionaries(
        {"name": TEXT, "run": st.just({"command": "true"}) | values(keys)},
        optional={
            "when": st.builds(lambda regex: {"command": {"regex": regex}}, st.text("a\\[](){}?*+^$|<>=!k1,-:")),
            "events": values(keys),
        },
    )
    file = here / "config.json"

    @fuzz
    @given((values(keys) | st.builds(lambda one: {"hooks": [one]}, hook)).map(json.dumps).map(str.encode) | st.binary())
    def parse(content):
        names_the_file(lambda: plan.committed_hook(str(file)), file, content)
        names_the_file(lambda: format.parse(content, str(file)), file, content)

    parse()


@fuzz
@given(st.text(), st.text("0123456789 ()\n", max_size=25))
def test_no_lock_reason_makes_a_live_owner_look_dead(name, start):
    assert not guards.is_stale_lock(f"claude session {name} (pid {os.getpid()})")
    assert not guards.is_stale_lock(f"mine: {name} (pid 999999999 start {start})")


def test_agent_payloads(lab):
    tree = lab.create()
    lab.start()
    keys = ["cwd", "hook_event_name", "tool_name", "tool_input", "tool_use_id", "command", "type", "toolName", "input"]
    payload = values(keys, [str(tree), "SessionStart", "PostToolUse", "tool_result"])

    @settings(fuzz, max_examples=1000 if LONG else 15)
    @given(
        st.dictionaries(st.sampled_from(keys), payload).map(json.dumps) | st.sampled_from(["", "[" * 10**6, "\udcff"])
    )
    def send(content):
        for command in ["hook", "claude"], ["emit"]:
            assert "Traceback" not in lab.ctl(*command, stdin=content).stderr

    send()


NAMES = {
    "new\nline": "-dash",
    os.fsdecode(b"caf\xe9"): os.fsdecode(b"caf\xe9"),
    "\x1b]0;title\x07\x1b[2J": "$(touch${IFS}pwned);'\"",
    "-rf é [bold] %s": "日本語/\u202e\u009b{x}",
}


def test_names_stay_text_everywhere(lab, need):
    need(sys.platform == "linux", "a filesystem that takes any bytes")
    lab.new_repo("a repo\t'é")
    lab.start('hooks.prepare_worktree = \'printf "%s\\033[2J\\033]0;x\\007" "$CREWD_BRANCH" | tee hook.out\'')
    before, shown = {}, ""
    for number, (folder, branch) in enumerate(NAMES.items()):
        tree = lab.repo / ".claude/worktrees" / folder
        lab.git("update-ref", f"refs/heads/{branch}", "main")
        lab.git("worktree", "add", "-q", "--detach", tree)
        lab.git("symbolic-ref", "HEAD", f"refs/heads/{branch}", cwd=tree)
        lab.ctl("prepare", tree)
        assert (tree / "hook.out").read_bytes().startswith(os.fsencode(branch))
        lab.commit(tree, {f"{number}{folder}": "1\n"})
        lab.squash(f"refs/heads/{branch}")
        write(tree / "scratch" / folder)
        before[tree] = contents(tree)
        shown += "".join(lab.ctl(command, tree).stdout for command in ("why", "logs", "status"))
    assert {row["branch"] for row in lab.json("status")["worktrees"]} == set(NAMES.values())
    shown += lab.ctl("force-gc").stdout
    assert len(lab.trash()) == len(NAMES), shown
    shown += lab.ctl("trash").stdout + "".join(lab.ctl("restore", tree).stdout for tree in before)
    assert all(lab.prepared(tree) == "ready" and contents(tree) == files for tree, files in before.items())
    shown += lab.ctl("logs", "-n", "999").stdout + read(lab.top / "daemon.log")
    assert shown.replace("\n", "").isprintable() and not re.search("^line", shown, re.M)
    assert not list(lab.top.rglob("pwned"))


@pytest.mark.root
def test_another_user_gets_nothing(lab, need):
    need(os.getuid() == 0, "root")
    write(lab.landed() / ".env", "secret\n")
    lab.top.chmod(0o755)
    lab.start()
    lab.gc()
    [entry], nobody = lab.trash(), pwd.getpwnam("nobody")

    def as_nobody(*argv):
        return subprocess.run(
            argv, user=nobody.pw_uid, group=nobody.pw_gid, extra_groups=[], cwd="/", capture_output=True
        )

    assert as_nobody("/bin/cat", lab.repo / "lines").returncode == 0
    manifests = [*lab.repo.glob(".git/crewd-trash/*.json"), *lab.crewd_home.glob("state/trash/*.json")]
    for file in f"{entry['location']}/.env", lab.crewd_home / "state/logs/crewd.log", *manifests:
        assert b"Permission denied" in as_nobody("/bin/cat", file).stderr
    address = lab.crewd_home / "run/crewd.sock"
    script = (
        f"import socket; s = socket.socket(socket.AF_UNIX); s.connect('{address}'); print('connected'); "
        """s.sendall(b'{"jsonrpc": "2.0", "id": 1, "method": "ping"}\\n'); print(s.recv(99))"""
    )
    assert b"PermissionError" in as_nobody("/usr/bin/python3", "-c", script).stderr
    address.parent.chmod(0o777)
    address.chmod(0o777)
    said = as_nobody("/usr/bin/python3", "-c", script).stdout
    assert b"connected" in said and b"result" not in said
