"""The service under a real `systemd --user`. Run as root; CREWD_TEST_USER names the ordinary user that it runs as."""

import contextlib
import os
import pwd
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil
import pytest

from tests.lab import Lab, eventually, read, write

pytestmark = pytest.mark.systemd
AWKWARD = "a b %h $HOME ${USER} é"


class Session(Lab):
    """A lab whose commands run as the ordinary user, beside that user's service manager."""

    entrance = ()

    def log_in(self, user):
        self.user = user
        del self.env["CREWD_HOME"]
        self.env["XDG_RUNTIME_DIR"] = f"/run/user/{user.pw_uid}"
        self.hand_over()
        script = Path(__file__).with_name("user-systemd")
        self.manager = subprocess.Popen([script, user.pw_name, self.home], stdin=subprocess.PIPE)

        def first_process():
            assert self.manager.poll() is None
            with contextlib.suppress(psutil.NoSuchProcess):
                family = psutil.Process(self.manager.pid).children(recursive=True)
                return next((process.ppid() for process in family if process.name() == "systemd"), None)

        self.entrance = ["nsenter", "--target", eventually(first_process), "--mount", "--pid"]
        self.entrance += ["setpriv", "--reuid", user.pw_uid, "--regid", user.pw_gid, "--clear-groups"]
        eventually(lambda: self.systemctl("is-system-running", check=False) in ("running", "degraded"))

    def run(self, *argv, cwd=None, **options):
        if not self.entrance:
            return super().run(*argv, cwd=cwd, **options)
        self.hand_over()
        return super().run(*self.entrance, "env", "--chdir", cwd or self.repo, *argv, **options)

    def hand_over(self):
        """Give the user what the test wrote as root. The daemon's drafts may vanish meanwhile, which is no failure."""
        subprocess.run(["chown", "-fhR", "--from=root", f"{self.user.pw_name}:", self.top])

    def systemctl(self, *args, **options):
        return self.run("systemctl", "--user", *args, **options).stdout.strip()

    def show(self, name):
        return self.systemctl("show", "--value", "--property", name, "crewd")


@pytest.fixture
def session(need):
    need(os.getuid() == 0 and os.environ.get("CREWD_TEST_USER"), "root, and an ordinary user's name in CREWD_TEST_USER")
    need(os.path.exists("/usr/lib/systemd/systemd"), "systemd")
    lab = Session(tempfile.mkdtemp(prefix=f"crewd {AWKWARD} "))
    try:
        lab.log_in(pwd.getpwnam(os.environ["CREWD_TEST_USER"]))
        yield lab
    finally:
        lab.manager.communicate(timeout=30)
        print(read(lab.home / ".local/state/crewd/logs/crewd.log"))
        shutil.rmtree(lab.top)


def test_the_life_of_the_service(session):
    lab, unit = session, session.home / ".config/systemd/user/crewd.service"
    secret = write(lab.home / ".ssh/id_test")
    write(lab.home / ".config/crewd/secrets.env", "NPM_TOKEN=from-the-file\n").chmod(0o600)
    write(lab.top / "tools/own-tool", '#!/bin/sh\necho "$NPM_TOKEN" >token.out\n').chmod(0o755)
    lab.env["PATH"] += f":{lab.top}/tools"
    lab.ctl("add", "--runner", "bubblewrap", "--prepare", "own-tool && ! cat ~/.ssh/id_test")
    assert "is running" in lab.ctl("install").stdout
    assert (lab.show("ActiveState"), lab.show("UnitFileState"), lab.show("Nice")) == ("active", "enabled", "5")
    verified = lab.run("systemd-analyze", "--user", "verify", "--recursive-errors=no", unit)
    assert verified.stdout + verified.stderr == ""
    assert {check["check"]: check["level"] for check in lab.json("doctor")["checks"]}["service"] == "ok"

    tree = lab.landed()
    lab.ctl("wait", tree)
    assert secret.exists() and read(tree / "token.out") == "from-the-file\n"

    killed = lab.show("MainPID")
    lab.sh(f"kill -9 {killed}")
    eventually(lambda: lab.show("MainPID") not in ("0", killed) and lab.show("ActiveState") == "active")
    assert lab.json("status")["worktrees"][0]["prepare"]["state"] == "ready"

    # The watcher cannot see this edit: it is made through another name for the file, in a folder that is not watched.
    settings = write(lab.home / ".config/crewd/config.toml", "")
    os.link(settings, lab.top / "other-name")
    lab.ctl("reload")
    restarted = lab.show("MainPID")
    write(lab.top / "other-name", "[defaults]\ngc.auto = false\n")
    lab.systemctl("reload", "crewd")
    eventually(lambda: lab.json("status")["repos"][0]["auto"] is False)
    assert lab.show("MainPID") == restarted

    lab.ctl("install", env={"WORKTREE_GC_GRACE_MIN": "0"})
    assert lab.show("MainPID") not in ("0", restarted)
    assert len(lab.json("force-gc")["collected"]) == 1

    lab.ctl("uninstall")
    assert lab.ctl("status", check=False).returncode == 3
    assert lab.show("LoadState") == "not-found" and not list(unit.parent.rglob("crewd.service"))
    assert "not installed" in lab.ctl("uninstall").stdout
    lab.ctl("install")
    lab.ctl("restore", tree)
    assert read(tree / "w.txt") == "1\n2\n" and read(settings)


def test_awkward_paths_reach_the_daemon_unchanged(session):
    lab, place = session, session.top / f"{AWKWARD} \"' \\n ;"
    write(place / "pyvenv.cfg", read(Path(sys.prefix, "pyvenv.cfg")))
    (place / "lib").symlink_to(Path(sys.prefix, "lib"))
    (place / "bin").mkdir()
    (place / "bin/python").symlink_to(os.path.realpath(sys.executable))
    carried = {
        "CREWD_HOME": f"{place}/crewd",
        "XDG_CONFIG_HOME": f"{place}/config",
        "PATH": f"{lab.env['PATH']}:{place}",
    }
    lab.env |= carried
    lab.run(place / "bin/python", "-m", "crewd.ctl", "install")
    pid = lab.show("MainPID")
    assert lab.run("cat", f"/proc/{pid}/cmdline").stdout.startswith(f"{place}/bin/python\0")
    environment = lab.run("cat", f"/proc/{pid}/environ").stdout.split("\0")
    assert {f"{name}={value}" for name, value in carried.items()} <= set(environment)
    assert lab.show("UnitFileState") == "enabled"
    lab.ctl("install")
    assert lab.show("MainPID") not in ("0", pid)
    lab.ctl("uninstall")
    assert not list(lab.top.rglob("crewd.service"))


def test_a_shell_with_another_config_folder_replaces_the_same_service(session):
    lab = session
    for folder in lab.top / "one", lab.top / "two", lab.home / ".config":
        lab.ctl("install", env={"XDG_CONFIG_HOME": str(folder)})
        assert f"XDG_CONFIG_HOME={folder}\0" in lab.run("cat", f"/proc/{lab.show('MainPID')}/environ").stdout
    lab.ctl("uninstall")
    assert lab.ctl("status", check=False).returncode == 3
    assert not list(lab.top.rglob("crewd.service"))


def test_bad_settings_stop_the_restarts_and_an_install_mends_it(session):
    lab = session
    lab.ctl("install")
    settings = write(lab.home / ".config/crewd/config.toml", "nonsense = 1\n")
    lab.sh(f"kill -9 {lab.show('MainPID')}")
    eventually(lambda: lab.show("ActiveState") == "failed")
    assert lab.show("ExecMainStatus") == "2"
    assert "nonsense" in lab.ctl("install", check=False).stderr
    settings.unlink()
    lab.ctl("install")
    assert lab.show("ActiveState") == "active"
