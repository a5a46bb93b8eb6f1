"""Safehouse and Docker Sandboxes, through stand-ins that take the command lines their documentation gives."""

import json
import re
import signal
import sys

import pytest

from tests.lab import eventually, is_running, read, write
from tests.sandboxes import detail, ready, script, setting, spares, start

RECORD = """
import argparse, json, os, subprocess, sys
def record(**call):
    with open(os.path.dirname(sys.argv[0]) + "/calls", "a") as calls:
        print(json.dumps(call | {"argv": sys.argv}), file=calls)
parser = argparse.ArgumentParser(allow_abbrev=False)
"""
SAFEHOUSE = """
for option in "--workdir", "--add-dirs", "--add-dirs-ro", "--append-profile":
    parser.add_argument(option)
parser.add_argument("command", nargs="+")
given = parser.parse_args()
assert all(map(os.path.exists, f"{given.add_dirs}:{given.add_dirs_ro}".split(":")))
# Like the real one, it puts the environment that it keeps on a command line.
kept = [f"{name}={value}" for name, value in os.environ.items() if name.lower() in ("path", "home", "https_proxy")]
record(**vars(given), profile=open(given.append_profile).read(), kept=kept)
os.execv("/usr/bin/env", ["env", "-i", *kept, *given.command])
"""
SBX = """
parser.add_argument("verb", choices=["exec"])
parser.add_argument("-e", action="append", default=[])
parser.add_argument("-w", default="/")
parser.add_argument("sandbox")
parser.add_argument("command", nargs=argparse.REMAINDER)
given = parser.parse_args()
record(**vars(given))
env = {name: os.environ[name] for name in given.e} | {"PATH": os.defpath}
# The test starts the work, as the sandbox's daemon would: killing this client does not end it.
import socket
with socket.create_connection(("127.0.0.1", PORT)) as daemon:
    daemon.sendall(json.dumps([given.command, given.w, env]).encode() + b"\\n")
    sys.exit(daemon.recv(1)[0])
"""
SBX_DAEMON = """
import json, socketserver, subprocess
class Run(socketserver.StreamRequestHandler):
    def handle(self):
        command, cwd, env = json.loads(self.rfile.readline())
        self.wfile.write(bytes([subprocess.call(command, cwd=cwd, env=env) % 256]))
server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Run)
print(server.server_address[1], flush=True)
server.serve_forever()
"""
SECRETS = {"NPM_TOKEN": "secret it's $1", "MY_EXTRA": "secret-extra"}


def install(lab, name, body):
    script(lab.top / "bin" / name, RECORD + body, "/usr/bin/env python")
    lab.env |= SECRETS | {"PATH": f"{lab.top}/bin:{lab.env['PATH']}", "ANTHROPIC_API_KEY": "agent-key"}
    return lambda: [json.loads(line) for line in read(lab.top / "bin/calls").splitlines()]


@pytest.fixture
def safehouse(lab):
    return install(lab, "safehouse", SAFEHOUSE)


@pytest.fixture
def sbx(lab):
    if sys.platform != "linux":
        pytest.skip("the inside of a sandbox is Linux")
    with lab.spawn(sys.executable, "-c", SBX_DAEMON, stdout=-1).stdout as said:
        return install(lab, "sbx", SBX.replace("PORT", said.readline().decode().strip()))


def allows(profile, operation, path):
    """The verdict of the profile's last rule that names this very operation and covers `path`."""
    verdict = None
    for rule in profile.splitlines():
        filters = re.findall(r'\((subpath|literal) "([^"]*)"\)', rule)
        covered = any(path.is_relative_to(top) if kind == "subpath" else str(path) == top for kind, top in filters)
        if covered and operation in rule.split():
            verdict = rule.startswith("(allow")
    return verdict


def test_safehouse_runs_the_hook_with_no_value_on_a_command_line(lab, safehouse):
    lab.publish({"api/file": "x\n"})
    lab.env["HTTPS_PROXY"] = "http://me:secret-proxy@proxy.invalid"
    start(lab, "safehouse", "env >env.out", 'workdir = "api"', 'prepare.env = ["MY_*"]')
    seen = read(ready(lab) / "api/env.out")
    assert all(f"{name}={lab.env[name]}\n" in seen for name in (*SECRETS, "HTTPS_PROXY"))
    assert "CREWD_BRANCH=w\n" in seen and "agent-key" not in seen
    (call,) = safehouse()
    assert "secret" not in " ".join(call["argv"] + call["kept"]).replace(str(lab.top), "")


def test_safehouse_is_narrowed_to_what_a_hook_needs(lab, safehouse):
    for name in ".nvm/node", ".ssh/config", ".cargo/credentials.toml", ".npm/entry":
        write(lab.home / name)
    start(lab, "safehouse", ":")
    tree, home, git = ready(lab), lab.home, lab.repo / ".git"
    (call,) = safehouse()
    assert call["workdir"] == "" and str(tree) in call["add_dirs"].split(":")
    writable = [tree / "file", home / ".npm/entry"]
    readable = [tree / ".git", git / "config", git / "hooks/pre-push", home / ".nvm/node"]
    hidden = [home / ".ssh/config", home / ".cargo/credentials.toml", home / ".npmrc", home / ".config/gh/hosts.yml"]
    hidden += [lab.repo / ".env", tree.parent / "other/.env", lab.crewd_home / "secrets.env"]
    for group, expected in (writable, [True, True]), (readable, [True, False]), (hidden, [False, False]):
        for path in group:
            assert [allows(call["profile"], op, path) for op in ("file-read-data", "file-write*")] == expected, path
    assert "network" not in call["profile"]


def test_safehouse_turns_the_network_off_and_passes_failure_on(lab, safehouse):
    start(lab, "safehouse", "exit 7", "sandbox.network = false")
    tree = lab.create()
    assert lab.prepared(tree) == "failed" and "status 7" in detail(lab, tree)
    assert "(deny network-outbound" in safehouse()[0]["profile"]


def test_safehouse_refuses_a_path_that_it_would_split(lab, safehouse):
    start(lab, "safehouse", ":", setting("sandbox.read", [write(lab.home / "a:b")]))
    tree = lab.create()
    assert lab.prepared(tree) == "failed" and "without colons" in detail(lab, tree)
    assert safehouse() == []


def test_sdx_passes_names_and_never_values(lab, sbx):
    start(lab, "sdx", "env >env.out; echo 'gitdir: /nowhere' >.git", 'prepare.env = ["MY_*"]', 'sandbox.name = "box"')
    tree = ready(lab)
    seen, call = read(tree / "env.out"), sbx()[0]
    assert all(f"{name}={value}\n" in seen for name, value in SECRETS.items())
    assert "CREWD_BRANCH=w\n" in seen and "agent-key" not in seen
    assert (call["sandbox"], call["w"]) == ("box", str(tree))
    assert not any(value in " ".join(call["argv"]) for value in SECRETS.values())
    assert lab.git("branch", "--show-current", cwd=tree) == "w"


@pytest.mark.parametrize(("last", "state"), [("wait", "failed"), (":", "ready")], ids=["timeout", "exit"])
def test_sdx_ends_the_work_inside_the_sandbox(lab, sbx, last, state):
    start(lab, "sdx", f"sleep 60 & echo $! >pid.out; {last}", 'prepare.timeout = "1500ms"')
    tree = lab.create()
    assert lab.prepared(tree) == state
    eventually(lambda: not is_running(read(tree / "pid.out")), 5)


def test_sdx_ends_what_a_killed_daemon_left_before_it_starts_again(lab, sbx):
    second = "grep -q . /proc/$(cat pid.out)/cmdline && exit 1; exit 0"
    start(lab, "sdx", f"if test -e pid.out; then {second}; fi; echo $$ >pid.out; exec sleep 60")
    tree = lab.create()
    pid = eventually(lambda: read(tree / "pid.out"))
    lab.stop(signal.SIGKILL)
    assert is_running(pid)
    lab.launch()
    assert lab.prepared(tree) == "ready"


def test_sdx_says_what_it_cannot_do(lab, sbx):
    start(lab, "sdx", ":", "sandbox.network = false", "prepare.warm = true", "prepare.warm_min_free_gb = 0")
    assert "does not mount" in eventually(lambda: spares(lab)["detail"])
    tree = lab.create()
    assert lab.prepared(tree) == "failed" and "cannot turn the network off" in detail(lab, tree)
    assert sbx() == []
