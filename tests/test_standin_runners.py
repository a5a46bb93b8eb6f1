"""The macOS runners and Docker Sandboxes, through stand-ins that take the command lines their documentation gives."""

import json
import signal
import sys
from pathlib import Path

import pytest

from crewd.runners import choice
from crewd.system import confine
from tests.fake_seatbelt import allows, filters, parse
from tests.lab import eventually, is_running, read, write
from tests.mock_hosts import mock_hosts  # noqa: F401
from tests.sandboxes import detail, passed, ready, script, setting, spares, start, trials

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the stand-ins confine with Landlock and bubblewrap")
RECORD = f"""
import argparse, json, os, subprocess, sys
sys.path.append({str(Path(__file__).parents[1])!r})
from tests.fake_seatbelt import enforce
def record(**call):
    with open(os.path.dirname(sys.argv[0]) + "/calls", "a") as calls:
        print(json.dumps(dict(call, argv=sys.argv)), file=calls)
parser = argparse.ArgumentParser(allow_abbrev=False)
"""
SANDBOX_EXEC = """
parser.add_argument("-f", dest="file", required=True)
parser.add_argument("command", nargs=argparse.REMAINDER)
given = parser.parse_args()
record(profile=(profile := open(given.file).read()), kept=[])
assert profile.splitlines()[:2] == ["(version 1)", "(deny default)"]
enforce(profile)
os.execv(given.command[0], given.command)
"""
SAFEHOUSE = """
for option in "--workdir", "--append-profile":
    parser.add_argument(option)
parser.add_argument("command", nargs="+")
given = parser.parse_args()
assert given.workdir == ""
# Like the real one, it puts the environment that it keeps on a command line.
kept = [f"{name}={value}" for name, value in os.environ.items() if name.lower() in ("path", "home", "https_proxy")]
record(profile=(profile := open(given.append_profile).read()), kept=kept)
enforce(profile)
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
import json, socketserver, subprocess, sys
enter = ["nsenter", "--preserve-credentials", "-U", "-m", "-n", "-t", sys.argv[1]] if sys.argv[1:] else []
class Run(socketserver.StreamRequestHandler):
    def handle(self):
        command, cwd, env = json.loads(self.rfile.readline())
        self.wfile.write(bytes([subprocess.call([*enter, "env", "-C", cwd, *command], env=env) % 256]))
server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Run)
print(server.server_address[1], flush=True)
server.serve_forever()
"""
PIPES = {"stdin": -1, "stdout": -1}
SECRETS = {"NPM_TOKEN": "secret it's $1", "MY_EXTRA": "secret-extra"}


def install(lab, name, body):
    script(lab.top / "bin" / name, RECORD + body, sys.executable)
    lab.env |= SECRETS | {"PATH": f"{lab.top}/bin:{lab.env['PATH']}", "ANTHROPIC_API_KEY": "agent-key"}
    return lambda: [json.loads(line) for line in read(lab.top / "bin/calls").splitlines()]


STAND_INS = {"seatbelt": ("sandbox-exec", SANDBOX_EXEC), "safehouse": ("safehouse", SAFEHOUSE)}


@pytest.fixture(params=STAND_INS)
def mac(request, lab, need):
    """The runner's name, and a function that gives the calls to its program."""
    need(confine.abi() >= 4, "Landlock with rules for ports")
    return request.param, install(lab, *STAND_INS[request.param])


def install_sbx(lab, *container):
    with lab.spawn(sys.executable, "-c", SBX_DAEMON, *container, stdout=-1).stdout as said:
        return install(lab, "sbx", SBX.replace("PORT", said.readline().decode().strip()))


@pytest.fixture
def sbx(lab, need):
    """Its container mounts the system and the repo, and shares the process ids so that tests can follow them."""
    need(not choice.obstacle("bubblewrap"), "bubblewrap")
    system = [word for name in ("/usr", "/bin", "/lib", "/lib64") for word in ("--ro-bind-try", name, name)]
    mounts = *system, "--dev", "/dev", "--bind", "/proc", "/proc", "--bind", lab.repo, lab.repo
    isolated = "--unshare-user", "--uid", "0", "--gid", "0", "--unshare-net"
    box = lab.spawn("bwrap", *isolated, *mounts, "sh", "-c", "echo $$; exec cat", **PIPES)
    with box.stdin, box.stdout:
        yield install_sbx(lab, box.stdout.readline().decode().strip())


def test_a_mac_runner_puts_no_value_on_a_command_line(lab, mac):
    runner, calls = mac
    lab.publish({"api/file": "x\n"})
    start(lab, runner, "env >env.out", 'workdir = "api"', 'prepare.env = ["MY_*"]')
    seen = read(ready(lab) / "api/env.out")
    assert all(f"{name}={value}\n" in seen for name, value in SECRETS.items())
    assert "CREWD_BRANCH=w\n" in seen and "agent-key" not in seen
    assert not any(value in " ".join(calls()[-1]["argv"] + calls()[-1]["kept"]) for value in SECRETS.values())


def test_a_mac_profile_holds_the_grants_and_no_more(lab, mac):
    runner, calls = mac
    for name in ".nvm/node", ".ssh/config", ".cargo/credentials.toml", ".npm/entry", 'a:"b\\/file':
        write(lab.home / name)
    write(lab.home / "Library/Preferences/pnpm/rc", "node-linker=hoisted\n")
    xcode = write(lab.top / "Xcode-beta.app/Contents/Developer/usr/bin/git").parents[2]
    lab.env["DEVELOPER_DIR"] = str(xcode)
    command = "grep hoisted $XDG_CONFIG_HOME/pnpm/rc && git config core.hooksPath x && echo $TMPDIR >tmp.out"
    start(lab, runner, command, setting("sandbox.read", [lab.home / 'a:"b\\']))
    tree, home, git = ready(lab), lab.home, lab.repo / ".git"
    profile, tmp = calls()[-1]["profile"], Path(read(tree / "tmp.out").strip())
    writable = [tree / "file", home / ".npm/entry", tmp, home / "Library/Caches/deno", home / "Library/Caches/electron"]
    readable = [tree / ".git", git / "config", git / "hooks/pre-push", home / ".nvm/node", home / 'a:"b\\/file']
    readable += [xcode.parent / "Frameworks", Path("/Library/Developer/CommandLineTools/usr/bin/clang++")]
    hidden = [home / ".ssh/config", home / ".cargo/credentials.toml", home / ".npmrc", home / ".config/gh/hosts.yml"]
    hidden += [lab.repo / ".env", tree.parent / "other/.env", lab.crewd_home / "secrets.env", Path("/tmp/other")]
    hidden += [Path("/private/var/folders/ab/cd/T/other"), tmp.parents[1] / "crewd.sb"]
    for group, expected in (writable, [True, True]), (readable, [True, False]), (hidden, [False, False]):
        for path in group:
            assert [allows(profile, op, path) for op in ("file-read-data", "file-write*")] == expected, path
    assert ["local", "unix-socket", ["subpath", str(tmp.parent)]] in filters(parse(profile), "allow", "network-bind")


@pytest.mark.parametrize(
    ("network", "reached"), [("registries", {"listed"}), (True, {"listed", "other"}), (False, set())]
)
def test_a_mac_runner_limits_the_network(lab, mac, mock_host, network, reached):
    runner, calls = mac
    servers = {"listed": mock_host(), "other": mock_host()}
    ask = "curl -fsm9 --noproxy '' http://{0}/ || curl -fsm9 --noproxy '*' http://{0}/".format
    command = trials({name: ask(server.address) for name, server in servers.items()})
    start(
        lab, runner, command, setting("sandbox.network", network), setting("sandbox.hosts", [servers["listed"].address])
    )
    assert passed(ready(lab)) == reached
    rules = parse(calls()[-1]["profile"])
    assert ("mDNSResponder" in str(filters(rules, "allow", "network-outbound"))) == (network is True)
    assert runner == "seatbelt" or ["remote", "ip"] in filters(rules, "deny", "network-outbound")


@pytest.mark.parametrize(
    ("flaw", "fault"),
    [
        ("profile + '(allow file-read-data (subpath \"/\"))'", "a forbidden read worked"),
        ("profile + '(allow file-write* (subpath \"/\"))'", "a forbidden write worked"),
        ("profile + '(allow network-outbound (remote ip))'", "a forbidden connection worked"),
        ("profile.replace('remote tcp', 'remote udp')", "an allowed connection did not work"),
        ("profile.replace('/tree', '/other')", "its test command exited"),
    ],
    ids=["read", "write", "connection", "fence", "worktree"],
)
def test_a_runner_that_fails_its_trial_is_not_used(lab, need, flaw, fault):
    need(confine.abi() >= 4, "Landlock with rules for ports")
    install(lab, "sandbox-exec", SANDBOX_EXEC.replace("enforce(profile)", f"enforce({flaw})"))
    start(lab, "seatbelt", ": >ran.out")
    tree = lab.create()
    assert lab.prepared(tree) == "failed" and fault in detail(lab, tree)
    assert not (tree / "ran.out").exists()


def test_a_docker_sandbox_that_confines_nothing_is_not_used(lab):
    install_sbx(lab)
    start(lab, "sdx", ": >ran.out")
    tree = lab.create()
    assert lab.prepared(tree) == "failed" and "a forbidden read worked" in detail(lab, tree)
    assert not (tree / "ran.out").exists() and not list(lab.repo.glob(".crewd-trial*"))


def test_sdx_passes_names_and_never_values(lab, sbx):
    start(lab, "sdx", "env >env.out; echo 'gitdir: /nowhere' >.git", 'prepare.env = ["MY_*"]', 'sandbox.name = "box"')
    tree = ready(lab)
    seen, call = read(tree / "env.out"), sbx()[-2]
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
    assert "does not mount" in eventually(lambda: (spares(lab) or {}).get("detail"))
    tree = lab.create()
    assert lab.prepared(tree) == "failed" and "cannot turn the network off" in detail(lab, tree)
