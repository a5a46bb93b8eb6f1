"""`crewctl install`, short of a real service manager: for that, see test_systemd.py."""

import itertools
import plistlib
import stat
import sys
from pathlib import Path

import pytest

from tests.lab import BIN, is_running, read, write
from tests.stand_ins import older_daemon

AS_ON_MACOS = """
import sys
from crewd.ctl import main
from crewd.ctl.install import launchd
from crewd.ctl.install import service
service.MANAGER = launchd
sys.exit(main.main())
"""


@pytest.fixture
def mac(lab):
    """Runs crewctl with launchd as its service manager."""
    root = Path(__file__).parent.parent
    script = f'#!/bin/sh\ncd "{root}" && exec "{sys.executable}" -m tests.stand_ins "$@"\n'
    write(lab.top / "bin/launchctl", script).chmod(0o755)
    lab.env["PATH"] = f"{lab.top}/bin:{lab.env['PATH']}"

    def crewctl(*args, **options):
        return lab.run(sys.executable, "-c", AS_ON_MACOS, *args, **options)

    yield crewctl
    crewctl("uninstall")


def plist_of(lab):
    return lab.home / "Library/LaunchAgents/dev.crewd.daemon.plist"


def test_a_launchd_agent_is_installed_upgraded_and_removed(lab, mac):
    lab.env["PATH"] += ":/a b/100%/<&>"
    write(lab.home / "disabled")
    mac("install")
    first = lab.call("ping")["result"]
    assert first["path"] == lab.env["PATH"]
    plist = plistlib.loads(plist_of(lab).read_bytes())
    env = plist.pop("EnvironmentVariables")
    assert all(isinstance(value, str) for value in env.values())
    assert "XDG_CONFIG_HOME" not in env  # with it, pnpm would not look in ~/Library/Preferences
    assert plist == {
        "Label": plist_of(lab).stem,
        "ProgramArguments": [str(BIN / "crewd"), "--quiet"],
        "RunAtLoad": True,
        "KeepAlive": {"SuccessfulExit": False},
        "ExitTimeOut": 20,
        "ProcessType": "Interactive",
        "Nice": 5,
        "StandardErrorPath": str(lab.crewd_home / "state/logs/launchd.log"),
    }
    assert stat.S_IMODE(plist_of(lab).stat().st_mode) == 0o644  # launchd refuses one that others can write

    write(lab.home / "launchctl.calls", "")
    mac("install")
    verbs = [verb for verb, _ in itertools.groupby(read(lab.home / "launchctl.calls").split())]
    assert verbs == ["list", "bootout", "print", "enable", "bootstrap"]
    second = lab.call("ping")["result"]["pid"]
    assert second != first["pid"]
    mac("uninstall")
    assert not is_running(second) and not plist_of(lab).exists()


def test_the_service_gets_what_hooks_need_and_no_secret(lab, mac):
    lab.configure('prepare.env = ["MY_*"]', 'pre_launch_env = ["MY_LOGIN"]')
    passes = {"NVM_DIR": "/nvm", "MY_FLAVOUR": "mint", "WORKTREE_GC": "0", "SSH_AUTH_SOCK": f"{lab.home}/agent.sock"}
    passes |= {"CODEX_HOME": "/codex", "XDG_CONFIG_HOME": "/config", "XDG_STATE_HOME": "/state"}
    secret = dict.fromkeys(["NPM_TOKEN", "ANTHROPIC_API_KEY", "MY_PASSWORD", "MY_LOGIN", "UNRELATED"], "s3cret")
    said = mac("install", env=passes | secret | {"PIP_INDEX_URL": "https://me:s3cret@mirror.invalid/simple"}).stdout
    env = plistlib.loads(plist_of(lab).read_bytes())["EnvironmentVariables"]
    assert passes.items() <= env.items() and env["CREWD_HOME"] == str(lab.crewd_home)
    assert "s3cret" not in read(plist_of(lab)) + said
    assert "MY_PASSWORD, NPM_TOKEN, PIP_INDEX_URL" in said and "secrets.env" in said


def test_a_refusal_by_launchd_is_explained(lab, mac):
    write(lab.home / "no-desktop")
    done = mac("install", check=False)
    assert done.returncode == 1 and "Bootstrap failed: 5" in done.stderr and "desktop login" in done.stderr


def test_a_daemon_in_the_foreground_is_left_alone(lab, mac):
    lab.start()
    done = mac("install", check=False)
    assert done.returncode == 1 and f"outside the service (pid {lab.daemon.pid})" in done.stderr
    assert not plist_of(lab).exists()


@pytest.mark.skipif(sys.platform != "linux", reason="systemd is the manager only on Linux")
def test_without_a_user_manager_nothing_is_left_behind(lab):
    write(lab.top / "bin/systemctl", "#!/bin/sh\necho Failed to connect to bus >&2; exit 1\n").chmod(0o755)
    done = lab.ctl("install", env={"PATH": f"{lab.top}/bin:{BIN}"}, check=False)
    assert done.returncode == 1 and "run `crewd` yourself" in done.stderr
    assert not (lab.home / ".config").exists()


def test_a_client_that_meets_an_older_daemon_says_what_to_do(lab):
    with older_daemon(lab):
        understood, unknown = lab.ctl("pause"), lab.ctl("status", check=False)
        hook = lab.ctl("hook", "claude", stdin='{"hook_event_name": "SessionStart"}')
    assert unknown.returncode == 1 and hook.stdout == ""
    for done in understood, unknown, hook:
        assert "crewd 0.0.1" in done.stderr and "restart it with `crewctl install`" in done.stderr
