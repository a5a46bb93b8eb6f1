import json
import shutil
import sys

import pytest

from crewd.ctl.install import programs
from tests.hooking import hook, hooks
from tests.lab import write
from tests.stand_ins import older_daemon


def findings(lab, **options):
    """Each check's findings, as "level: detail" lines."""
    done = lab.ctl("doctor", "--json", check=False, **options)
    report, found = json.loads(done.stdout), {}
    assert done.returncode == (not report["ok"]) == any(item["level"] == "fail" for item in report["checks"])
    for item in report["checks"]:
        found.setdefault(item["check"], []).append(f"{item['level']}: {item['detail']}")
    return {check: "\n".join(lines) for check, lines in found.items()}


def in_front(lab, name, script):
    write(lab.top / "bin" / name, f"#!/bin/sh\n{script}\n").chmod(0o755)
    return {"PATH": f"{lab.top}/bin:{lab.env['PATH']}"}


def test_a_sound_set_up_passes(lab):
    lab.start('hooks.prepare_worktree = "git --version"')
    found = findings(lab)
    assert all(found[check].startswith("ok") for check in ("git", "settings", "hook", "fetch"))
    assert found["service"].startswith("warn") and "unconfined" in found["sandbox"]
    assert ("inotify" in found) == (sys.platform == "linux")
    assert lab.ctl("doctor").stdout.startswith("ok   git      ")


def test_a_missing_or_older_daemon(lab):
    lab.configure()
    assert findings(lab)["service"] == "fail: not installed; run `crewctl install`"
    with older_daemon(lab):
        assert findings(lab)["service"].startswith("fail: it runs crewd 0.0.1")


def test_an_old_git(lab):
    env = in_front(lab, "git", "echo git version 2.17.1")
    assert findings(lab, env=env)["git"].startswith("fail: git 2.17 is too old")


def test_bad_settings_and_secrets_that_others_can_read(lab):
    lab.configure("gc.intervall = '1m'")
    assert "intervall" in findings(lab)["settings"]
    lab.configure()
    write(lab.crewd_home / "secrets.env", "NPM_TOKEN=abcdef\n").chmod(0o644)
    assert "chmod 600" in findings(lab)["settings"]


def test_hook_commands_are_looked_for_on_the_path_of_the_daemon(lab):
    hooks(lab, hook("notify", "absent-notifier hello"), hook("odd", "true", "no_such_event"))
    lab.start('hooks.prepare_worktree = "test -f x || only-in-the-shell"')
    found = findings(lab, env=in_front(lab, "only-in-the-shell", ""))
    assert "fail: ~/dev/repo: the service's PATH lacks only-in-the-shell" in found["hook"]
    assert """fail: conditional hook "notify": the service's PATH lacks absent-notifier""" in found["hook"]
    assert "no_such_event" in found["daemon"]


@pytest.mark.skipif(sys.platform != "linux", reason="bubblewrap runs only on Linux")
def test_a_blocked_sandbox_comes_with_its_fix(lab):
    lab.configure('runner = "bubblewrap"')
    env = in_front(lab, "bwrap", "echo 'bwrap: setting up uid map: Permission denied' >&2; exit 1")
    said = findings(lab, env=env)["sandbox"]
    assert said.startswith("fail") and ("user namespaces" in said or "/etc/apparmor.d/bwrap" in said)


def test_each_broken_repo_is_named(lab):
    offline, gone = lab.repo, lab.new_repo("gone")
    shutil.rmtree(lab.top / "repo.git")
    shutil.rmtree(gone)
    lab.configure('base = "absent"', repos=[offline, gone])
    found = findings(lab)
    assert found["fetch"].startswith("warn: ~/dev/repo: origin: ")
    assert found["base"].startswith("fail: ~/dev/repo: there is no branch absent")
    assert found["repo"].startswith("fail: ~/dev/gone")


@pytest.mark.parametrize(
    ("line", "needed"),
    [
        ("test ! -f package-lock.json || CI=1 npm ci 2>&1 | tee log", ["npm", "tee"]),
        ("# first\nuv sync \\\n  --frozen\nif cd web; then pnpm i; fi", ["uv", "pnpm"]),
        ("./bin/setup 'a; b' && $TOOL run", []),
        ('. "$NVM_DIR/nvm.sh" && nvm use', []),
        ("command -v pnpm && pnpm i", []),
        ("PATH=bin:$PATH setup", []),
        ("step() { make; }; step", []),
        ("echo 'unclosed", []),
    ],
)
def test_the_programs_that_a_line_needs(line, needed):
    assert programs.missing(line, "/nonexistent") == needed
