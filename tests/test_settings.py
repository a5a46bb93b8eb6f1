"""Settings: their errors, their reloading, and the commands that write them."""

import os
import tomllib

import pytest

from crewd.config import load
from crewd.messages import text
from tests.lab import eventually, read, write


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ('[defaults]\ngc.intervall = "5m"', "unknown key defaults.gc.intervall; did you mean defaults.gc.interval?"),
        ('[[repos]]\npath = "/x"\nprepare.timout = "5m"', "did you mean prepare.timeout?"),
        ('[defaults]\nunsandboxed_hooks.prepare_worktree = "x"', "unsandboxed_hooks is not allowed in [defaults]"),
        ("[defaults]\ngc.interval = 5", 'defaults.gc.interval: Expected a duration in quotes, like "30m"'),
        ('[defaults]\ngc.keep_trash = "soon"', "'soon' is not a duration"),
        ('[defaults]\nrunner = "docker"', "choose one of auto, bubblewrap"),
        ('[[repos]]\npath = "/x"\nworkdir = "../y"', "workdir must be a relative path"),
        ('[[repos]]\npath = "x"', "set project_dir"),
        ('[defaults]\nhooks.prepare_worktree = "npm\u00a0ci"', "special space U+00A0"),
        ("[repos]", "[[repos]]"),
        ("runner = ", "not valid TOML"),
        (b"# caf\xe9", "line 1 is not UTF-8"),
    ],
)
def test_bad_settings_exit_2_naming_the_file_and_the_fix(lab, content, said):
    write(lab.crewd_home / "config.toml", content)
    done = lab.run("crewd", check=False)
    assert (done.returncode, said in done.stderr, "config.toml" in done.stderr) == (2, True, True), done.stderr


def test_layers_merge_key_by_key(lab, monkeypatch):
    for name, value in (lab.env | {"WORKTREE_GC_GRACE_MIN": "1.5"}).items():
        monkeypatch.setenv(name, value)
    content = '\ufeffproject_dir = "~/dev"\r\n[defaults]\r\ngc.fetch = false\r\ngc.interval = "1h30m"\r\n'
    write(lab.crewd_home / "config.toml", content + '[[repos]]\r\npath = "repo"\r\ngc.interval = "2d"\r\n')
    lab.ctl("add", "--runner", "none")
    [repo] = load.load().settings.repos
    assert (repo.path, repo.runner) == (str(lab.repo), "none")
    assert (repo.gc.fetch, repo.gc.interval, repo.gc.activity_window) == (False, 172800, 90)
    assert text.parse_duration("1h30m") == 5400


def test_edits_take_effect_and_a_broken_one_keeps_the_last_good(lab):
    tree = lab.landed()
    lab.start()
    write(lab.crewd_home / "config.toml", "[defaults]\ngc.atuo = true")
    assert "did you mean defaults.gc.auto" in eventually(lambda: lab.json("status")["warnings"])[0]
    assert (lab.ctl("reload", check=False).returncode, bool(lab.status(tree))) == (2, True)
    lab.configure("gc.auto = true")
    eventually(lambda: not tree.exists())
    assert lab.json("status")["warnings"] == []


def test_add_works_before_the_daemon_and_suggests_a_hook(lab):
    lab.publish({"uv.lock": "", "pyproject.toml": "", "src/a": ""})
    first, second = lab.repo, lab.new_repo("second é")
    said = lab.ctl("add", first / "src", lab.create(), "--root", "trees", cwd=lab.home).stdout
    assert "--detect` makes it `uv sync --frozen`" in said and "crewd is not running" in said
    written = [tomllib.loads(read(file)) for file in sorted(lab.crewd_home.glob("repos.d/*.toml"))]
    assert written == [{"version": 1, "path": str(repo), "worktree_roots": ["trees"]} for repo in (first, second)]
    assert lab.ctl("add", lab.home, check=False).returncode == 2


def test_add_and_remove_are_in_force_when_they_return(lab):
    old = lab.landed("old")
    lab.start(repos=[])
    assert "collects ~/dev/repo/.claude/worktrees/old" in lab.ctl("add", "--prepare", "touch hook.out").stdout
    assert (lab.prepared(old), lab.prepared(new := lab.create("new")), (new / "hook.out").exists()) == (
        "adopted",
        "ready",
        True,
    )
    lab.ctl("remove", lab.repo)
    assert (lab.json("status")["repos"], old.exists()) == ([], True)
    meanwhile = lab.create("meanwhile")
    lab.ctl("add")
    assert lab.prepared(meanwhile) == "adopted"


def test_secrets_that_others_can_read_are_refused(lab):
    write(lab.crewd_home / "secrets.env", "NPM_TOKEN=abcd\n").chmod(0o644)
    lab.start('hooks.prepare_worktree = "true"')
    assert "chmod 600" in lab.call("wait", path=lab.create())["result"]["detail"]


def test_accents_survive_a_locale_that_is_not_utf8(lab):
    lab.new_repo("café")
    lab.env |= {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    lab.start('hooks.prepare_worktree = "echo déjà > hook.out"')
    lab.ctl("wait", tree := lab.create())
    assert read(tree / "hook.out") == "déjà\n"


def test_an_added_repos_grants_join_those_in_the_settings(lab, monkeypatch):
    monkeypatch.setattr(os, "environ", lab.env)
    lab.configure('sandbox.hosts = ["entry.invalid"]', defaults=['sandbox.read = ["/default"]'])
    granted = 'sandbox = {hosts = ["added.invalid"], read = ["/added"]}'
    write(lab.crewd_home / "repos.d/repo.toml", f'path = "{lab.repo}"\n{granted}\n')
    [repo] = load.load().settings.repos
    assert (repo.sandbox.hosts, repo.sandbox.read) == (("entry.invalid", "added.invalid"), ("/default", "/added"))


def test_your_own_settings_can_turn_off_what_setup_turned_on(lab, monkeypatch):
    monkeypatch.setattr(os, "environ", lab.env)
    write(lab.crewd_home / "setup.toml", '[defaults]\nmanage = "agents"\ngc.strip_after = "7d"\n')
    lab.configure("gc.strip_after = false")
    settings = load.load().settings
    assert (settings.defaults.gc.strip_after, settings.repos[0].gc.strip_after) == (7 * 86400, None)
    lab.configure(defaults=["gc.strip_after = false", 'manage = "roots"'])
    [repo] = load.load().settings.repos
    assert (repo.gc.strip_after, repo.manage) == (None, "roots")
