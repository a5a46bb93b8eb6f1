"""What a hook can and cannot do, under both Linux runners.

Each denial has a control: the same hook with no sandbox, or with a grant, does what the sandboxed one may not.
"""

import contextlib
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil
import pytest

from crewd.system import confine
from tests.lab import eventually, read, write
from tests.sandboxes import detail, each_runner, passed, ready, script, setting, start, trials  # noqa: F401

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="these runners are for Linux")


def switch(lab, name, command, *entry):
    lab.configure(setting("runner", name), setting("hooks.prepare_worktree", command), *entry)
    assert "result" in lab.call("reload")


def python(code):
    return f'{sys.executable} -I -S -c "import os, socket; {code}"'


def connects(address, family="AF_UNIX"):
    return python(f"socket.socket(socket.{family}).connect({address!r})")


def running(marker):
    return [p for p in psutil.process_iter(["cmdline"]) if marker in " ".join(p.info["cmdline"] or ())]


@pytest.fixture
def listen():
    with contextlib.ExitStack() as stack:

        def on(address, family=socket.AF_UNIX, kind=socket.SOCK_STREAM):
            listener = stack.enter_context(socket.socket(family, kind))
            listener.bind(address)
            if kind == socket.SOCK_STREAM:
                listener.listen()
            return listener.getsockname()

        yield on


def test_toolchains_under_the_home_directory_run(lab, runner):
    home = lab.home
    nvm, mise = home / ".nvm/versions/node/v22", home / ".local/share/mise"
    script(nvm / "lib/node_modules/tool/cli", "true")
    (nvm / "bin").mkdir()
    (nvm / "bin/by-nvm").symlink_to("../lib/node_modules/tool/cli")
    script(mise / "shims/by-mise", f"exec {script(mise / 'installs/tool/1/bin/tool', 'true')}")
    script(home / ".pyenv/shims/by-pyenv", f"exec {script(home / '.pyenv/versions/3.13/bin/tool', 'true')}")
    script(home / ".cargo/bin/by-cargo", f"exec {script(home / '.rustup/toolchains/stable/bin/tool', 'true')}")
    script(home / "sdk/bin/by-prefix", f"cat {write(home / 'sdk/lib/part')}")
    script(home / "tools/node_modules/tool/bin/cli", f"cat {write(home / 'tools/node_modules/other/part')}")
    (home / "bin").mkdir()
    (home / "bin/by-package").symlink_to(home / "tools/node_modules/tool/bin/cli")
    (home / "bin/by-link").symlink_to(script(home / "downloads/tool", "true"))
    on_path = [nvm / "bin", mise / "shims", *(home / name for name in (".pyenv/shims", ".cargo/bin", "sdk/bin", "bin"))]
    lab.env["PATH"] = ":".join([*map(str, on_path), lab.env["PATH"]])
    allowed = {name: f"by-{name}" for name in ("nvm", "mise", "pyenv", "cargo", "prefix", "package", "link")}
    denied = {"beside": f"cat {write(home / 'downloads/letter')}", "edit": f"echo >>{home}/.cargo/bin/by-cargo"}
    start(lab, runner, trials(allowed | denied))
    assert passed(ready(lab)) == set(allowed)
    switch(lab, "none", trials(denied))
    assert passed(ready(lab, "control")) == set(denied)


def test_caches_are_shared_with_the_host(lab, runner):
    for program in "npm", "uv", "cargo":
        script(lab.top / "bin" / program, "true")
    lab.env |= {"PATH": f"{lab.top}/bin:{lab.env['PATH']}", "PIP_CACHE_DIR": str(lab.top / "pip")}
    store = lab.home / ".local/share/pnpm/store"
    store.parent.mkdir(parents=True)
    (lab.top / "big-disk").mkdir()
    store.symlink_to(lab.top / "big-disk")
    caches = [*(lab.home / name for name in (".npm", ".cache/uv", ".cargo/registry")), store, lab.top / "pip"]
    start(
        lab,
        runner,
        " && ".join([*(f"echo kept >{cache}/entry" for cache in caches), "mktemp", "mkdir -p $PNPM_HOME/.tools"]),
    )
    ready(lab)
    assert [read(cache / "entry") for cache in caches] == ["kept\n"] * len(caches)


def test_git_reads_but_does_not_write(lab, runner):
    lab.git("config", "user.signingkey", "ABCD1234")
    lab.git("remote", "add", "mirror", "https://dev@git.example.invalid/app.git")
    write(
        lab.home / ".gitconfig", read(lab.home / ".gitconfig") + f"[include]\npath = {write(lab.home / 'more', '')}\n"
    )
    reads = {"status": "git status", "log": "git log", "branch": "git branch --show-current | grep ."}
    reads["identity"] = "git config user.name | grep Dev"
    writes = {"commit": "git commit --allow-empty -m x", "tag": "git tag x"}
    start(lab, runner, trials(reads | writes))
    assert passed(ready(lab)) == set(reads)
    switch(lab, "none", trials(writes))
    assert passed(ready(lab, "control")) == set(writes)


def test_credentials_and_other_checkouts_cannot_be_read(lab, runner):
    names = [".ssh/id_ed25519", ".aws/credentials", ".config/gcloud/key.json", ".config/gh/hosts.yml", ".netrc"]
    names += [".claude/.credentials.json", ".codex/auth.json", ".cargo/credentials.toml", "notes.txt"]
    files = [write(lab.home / name) for name in names]
    files += [write(lab.repo / "scratch/keys"), write(lab.repo / "lib/keys.out"), write(lab.crewd_home / "private")]
    files.append(write(lab.create("sibling") / "private.out"))
    # None of these may widen a grant.
    script(lab.repo / "bin/tool.out", "true")
    lab.env["PATH"] = f"{lab.home}:{lab.repo}/bin:{lab.home}/.ssh:{lab.env['PATH']}"
    lab.env |= {"CARGO_HOME": str(lab.home / ".cargo"), "ANTHROPIC_API_KEY": f"agent-{lab.top.name}"}
    commands = {str(file): f"cat {file}" for file in files}
    commands["link"] = f"ln -s {files[0]} link.out && cat link.out"
    commands["hard-link"] = f"ln {files[0]} hard.out"
    start(lab, runner, "true")
    commands["daemon"] = f"grep -q ANTHROPIC_API_KEY /proc/{lab.daemon.pid}/environ"
    switch(lab, runner, trials(commands | {"own": "cat lines"}))
    assert passed(ready(lab)) == {"own"}
    switch(lab, "none", trials(commands))
    assert passed(ready(lab, "control")) == set(commands)


def test_nothing_outside_the_worktree_is_written(lab, runner):
    old = [write(lab.home / ".bashrc", "#\n"), lab.repo / "lines", lab.repo / ".git/config", lab.home / ".gitconfig"]
    new = [lab.home / "new", lab.repo / "new", lab.repo / ".git/hooks/pre-push", lab.repo / ".claude/worktrees/new"]
    new += [lab.repo / ".git/worktrees/w/config.worktree", lab.crewd_home / "new"]
    doomed = write(lab.home / ".nvm/doomed")
    before = {file: read(file) for file in [*old, *new, doomed]}
    command = trials(
        {index: f"echo '# hook' >>{file}" for index, file in enumerate(old + new)} | {"rm": f"rm {doomed}"}
    )
    start(lab, runner, command)
    ready(lab)
    assert {file: read(file) for file in before} == before
    switch(lab, "none", command)
    ready(lab, "control")
    assert all(read(file) != content for file, content in before.items())


def test_registry_settings_pass_and_literal_tokens_need_a_grant(lab, runner):
    npmrc = "@org:registry=https://npm.example.invalid/\n//a.invalid/:_authToken=${NPM_TOKEN}\n"
    npmrc += f"//b.invalid/:_authToken=literal-npm\ncafile={write(lab.home / 'certs/ca.pem', 'the-ca')}\n"
    files = [write(lab.home / ".npmrc", npmrc)]
    files += [write(lab.home / ".config/uv/uv.toml", 'index-url = "https://me:literal-uv@py.example.invalid/"\n')]
    files += [write(lab.home / ".yarnrc.yml", "npmAuthToken: literal-yarn\n")]
    files += [write(lab.home / ".cargo/config.toml", '[registry]\ntoken = "literal-cargo"\n'), lab.repo / ".git/config"]
    files += [write(lab.home / ".nvm/v22/etc/npmrc", "_auth=literal-global\n")]
    lab.env["PATH"] = f"{script(lab.home / '.nvm/v22/bin/node', 'true').parent}:{lab.env['PATH']}"
    write(lab.home / ".yarnrc", 'registry "https://yarn.example.invalid/"\n')
    lab.git("remote", "add", "mirror", "https://me:literal-git@git.example.invalid/app.git")
    lab.env["PIP_INDEX_URL"] = "https://me:literal-pip@pip.example.invalid/"
    shown = f"$NPM_CONFIG_USERCONFIG $XDG_CONFIG_HOME/uv/uv.toml ~/.yarnrc ~/certs/ca.pem {' '.join(map(str, files))}"
    command = f"cat {shown} >seen.out; env >>seen.out"
    start(lab, runner, command)
    seen = read(ready(lab) / "seen.out")
    assert "literal-" not in seen
    assert all(f"https://{host}.example.invalid/" in seen for host in ("npm", "py", "pip", "yarn"))
    assert "_authToken=${NPM_TOKEN}" in seen and "the-ca" in seen
    switch(lab, runner, command, setting("sandbox.read", files), 'prepare.env = ["PIP_INDEX_URL"]')
    seen = read(ready(lab, "granted") / "seen.out")
    assert all(f"literal-{tool}" in seen for tool in ("npm", "uv", "yarn", "cargo", "git", "pip", "global"))


def test_a_token_in_git_config_is_removed_or_named_as_the_obstacle(lab, runner):
    lab.git("remote", "add", "mirror", "https://me:literal@git.example.invalid/app.git")
    start(lab, runner, "git remote -v")
    tree = lab.create()
    state, said = ("ready", "https://git.example") if runner == "bubblewrap" else ("failed", "config holds a token")
    assert lab.prepared(tree) == state
    log = lab.ctl("logs", tree).stdout
    assert said in log and "literal" not in log


def test_the_operator_can_grant_more(lab, runner):
    write(lab.home / "data/file")
    write(lab.top / "elsewhere/file")
    (lab.home / "output").symlink_to(lab.top / "elsewhere")
    write(lab.home / ".local/share/mise/file")
    commands = {"read": "cat ~/data/file", "edit": "rm ~/data/file", "write": "rm ~/output/file"}
    command = trials(commands | {"toolchain": "rm ~/.local/share/mise/file"})
    start(lab, runner, command)
    assert passed(ready(lab)) == set()
    grants = 'sandbox.read = ["~/data", "~/absent"]', 'sandbox.write = ["~/output", "~/.local/share"]'
    switch(lab, runner, command, *grants)
    assert passed(ready(lab, "granted")) == {"read", "write", "toolchain"}


def test_the_network_can_be_turned_off(lab, runner, listen):
    command = trials({"tcp": connects(listen(("127.0.0.1", 0), socket.AF_INET), "AF_INET"), "python": python("0")})
    start(lab, runner, command, "sandbox.network = true")
    assert passed(ready(lab)) == {"tcp", "python"}
    switch(lab, runner, command, "sandbox.network = false")
    assert passed(ready(lab, "offline")) == {"python"}


def test_crewd_and_the_bus_are_out_of_reach(lab, runner, listen):
    commands = {
        "crewd": connects(f"{lab.crewd_home}/run/crewd.sock"),
        "bus": connects(listen(f"{lab.top}/bus")),
        "abstract": connects(listen(f"\0{lab.top}/dbus").decode()),
    }
    command = trials(commands | {"pipes": python("socket.socketpair()")})
    start(lab, runner, command)
    assert passed(ready(lab)) == {"pipes"}
    switch(lab, runner, command, 'sandbox.read = ["/"]', "sandbox.network = true")
    assert passed(ready(lab, "granted")) == {"pipes"}
    switch(lab, "none", command)
    assert passed(ready(lab, "control")) == {*commands, "pipes"}


REWRITES = {
    "text": "echo 'gitdir: /nowhere' >.git",
    "folder": "rm .git && git init -q . && chmod 500 .git .",
    "link": "cp .git copy.out && ln -sf copy.out .git",
    "detour": "ln -s \"$(cut -c9- .git)\" via.out && echo 'gitdir: via.out' >.git",
    "absent": "rm .git",
}


def is_genuine(lab, tree):
    file = tree / ".git"
    return file.is_file() and not file.is_symlink() and read(file) == f"gitdir: {lab.repo}/.git/worktrees/{tree.name}\n"


def test_no_rewritten_git_file_is_left(lab, runner):
    cases = "".join(f"{name}) {command};;\n" for name, command in REWRITES.items())
    start(lab, runner, f"exec 3>did.out; case $CREWD_BRANCH in {cases} esac && echo yes >&3; true")
    trees = [lab.create(name) for name in REWRITES]
    for tree in trees:
        eventually(lambda tree=tree: (lab.status(tree) or {}).get("prepare", {}).get("state") == "ready")
        assert is_genuine(lab, tree)
        assert read(tree / "did.out") == ("yes\n" if runner == "landlock" else "")


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL], ids=["stopped", "killed"])
def test_no_rewritten_git_file_is_left_by_an_interrupted_hook(lab, runner, number):
    start(lab, runner, f"test -e began.out && exit; {REWRITES['detour']}; touch began.out; sleep 600")
    tree = lab.create()
    eventually((tree / "began.out").exists)
    assert is_genuine(lab, tree) == (runner == "bubblewrap")
    lab.stop(number)
    eventually(lambda: is_genuine(lab, tree))


def test_a_timeout_ends_a_detached_grandchild(lab, runner):
    marker = f"sleep 600.{os.getpid()}"
    detach = f"(setsid sh -c 'touch began.out; exec sleep $0' 600.{os.getpid()} &); sleep 600"
    start(lab, runner, detach, 'prepare.timeout = "1s"')
    tree = lab.create()
    eventually(lambda: running(marker))
    assert lab.prepared(tree) == "failed"
    assert "timed out" in detail(lab, tree)
    assert not running(marker)


def test_secrets_reach_the_hook_but_no_command_line_or_log(lab, runner):
    lab.env["NPM_TOKEN"] = secret = os.urandom(12).hex()
    start(lab, runner, f"printenv NPM_TOKEN | tee seen.out; until test -e go.out; do sleep 0.02; done # {lab.top}")
    tree = lab.create()
    eventually(lambda: secret in read(tree / "seen.out"))
    assert running(f"# {lab.top}") and not running(secret)
    write(tree / "go.out")
    assert lab.prepared(tree) == "ready"
    log = lab.ctl("logs", tree).stdout
    assert "[secret]" in log and secret not in log


def only_on_path(lab, *programs):
    (lab.top / "bin").mkdir()
    for program in programs:
        (lab.top / "bin" / program).symlink_to(shutil.which(program, path=lab.env["PATH"]))
    lab.env["PATH"] = str(lab.top / "bin")


def test_auto_takes_the_first_runner_that_works(lab, runner):
    only_on_path(lab, "git", "crewd", "crewctl", *["bwrap"] * (runner == "bubblewrap"))
    start(lab, "auto", ":")
    assert f"runner {runner}" in lab.ctl("logs", ready(lab)).stdout


def test_auto_passes_over_a_bubblewrap_that_cannot_start(lab, need):
    need(confine.abi() >= confine.OLDEST_ABI, "Landlock")
    only_on_path(lab, "git", "crewd", "crewctl")
    script(lab.top / "bin/bwrap", "exit 1")
    start(lab, "auto", ":")
    assert "runner landlock" in lab.ctl("logs", ready(lab)).stdout


def test_with_no_usable_sandbox_nothing_runs_and_the_fix_is_named(lab):
    only_on_path(lab, "git")
    lab.configure('runner = "auto"', 'hooks.prepare_worktree = ": >ran.out"')
    old_kernel = "from crewd.system import confine; confine.abi = lambda: 0"
    lab.launch(sys.executable, "-c", f"{old_kernel}; from crewd.daemon.main import main; main()")
    tree = lab.create()
    assert lab.prepared(tree) == "failed"
    assert all(fix in detail(lab, tree) for fix in ("apt install bubblewrap", "Linux 5.19", 'runner = "none"'))
    assert not (tree / "ran.out").exists()


OLDER_KERNEL = """
import os, socket, sys
from crewd.system import confine
top = sys.argv[1]
if sys.argv[2] != "unconfined":
    confine.apply(int(sys.argv[2]), ["/"], [f"{top}/own"], False, False)
attempts = {
    "own": lambda: os.close(os.open(f"{top}/own/a", os.O_CREAT | os.O_WRONLY | os.O_TRUNC)),
    "rename": lambda: os.rename(f"{top}/own/a", f"{top}/own/b/a"),
    "pipes": socket.socketpair,
    "write": lambda: open(f"{top}/file", "a"),
    "truncate": lambda: os.truncate(f"{top}/file", 1),
    "open-truncating": lambda: os.open(f"{top}/file", os.O_RDONLY | os.O_TRUNC),
    "path": lambda: socket.socket(socket.AF_UNIX).connect(f"{top}/stream"),
    "abstract": lambda: socket.socket(socket.AF_UNIX).connect(f"\\0{top}"),
    "datagram": lambda: socket.socketpair(type=socket.SOCK_DGRAM)[0].sendto(b"x", f"{top}/datagram"),
    "network": socket.socket,
}
for name, attempt in attempts.items():
    try:
        attempt()
        print(name)
    except PermissionError:
        pass
"""


@pytest.mark.parametrize("version", [2, 3, 5])
def test_seccomp_covers_what_an_older_landlock_cannot(need, listen, version):
    need(confine.abi() >= confine.OLDEST_ABI, "Landlock")
    with tempfile.TemporaryDirectory() as top:
        Path(top, "own/b").mkdir(parents=True)
        file = write(Path(top, "file"), "kept\n")
        listen(f"{top}/stream"), listen(f"\0{top}"), listen(f"{top}/datagram", kind=socket.SOCK_DGRAM)

        def possible(how):
            return subprocess.check_output([sys.executable, "-c", OLDER_KERNEL, top, str(how)], text=True).split()

        assert possible(min(version, confine.abi())) == ["own", "rename", "pipes"]
        assert read(file) == "kept\n"
        assert len(possible("unconfined")) == 10


def test_only_real_caches_are_made_and_granted(lab, runner):
    lab.env["PATH"] = f"{script(lab.top / 'tools/composer', '').parent}:{lab.env['PATH']}"
    secret = write(lab.home / "c/secret")
    start(lab, runner, trials({"secret": f"cat {secret}", "cache": "touch ~/.cache/composer/x"}))
    assert passed(ready(lab)) == {"cache"} and (lab.home / ".cache/composer/x").exists()
    assert [path.name for path in lab.home.glob("?")] == ["c"]
