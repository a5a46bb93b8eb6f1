"""`add` and `remove`."""

import re
import tomllib

import pytest

from tests.lab import eventually, read, write


def stored(lab):
    [file] = lab.crewd_home.glob("repos.d/*.toml")
    return {key: value for key, value in tomllib.loads(read(file)).items() if key not in ("version", "path")}


def test_whatever_add_sets_it_can_unset(lab):
    options = {"prepare": "make", "runner": "none", "manage": "all", "root": "../trees", "host": "a.example:8443"}
    options |= {"read": "~/sdk", "write": "~/cache"}
    lab.ctl("add", "--detect", "--warm", *(f"--{name}={value}" for name, value in options.items()))
    assert stored(lab) == {
        "runner": "none",
        "manage": "all",
        "worktree_roots": ["../trees"],
        "hooks": {"prepare_worktree": "make"},
        "prepare": {"detect": True, "warm": True},
        "sandbox": {"hosts": ["a.example:8443"], "read": ["~/sdk"], "write": ["~/cache"]},
    }
    lab.ctl("add", "--host", "b.example", "--no-detect", "--no-root", lab.home / "dev/trees")
    assert stored(lab)["sandbox"]["hosts"] == ["a.example:8443", "b.example"]
    assert "worktree_roots" not in stored(lab) and stored(lab)["prepare"]["detect"] is False
    lab.ctl("add", *(f"--unset={name}" for name in (*options, "detect", "warm")))
    assert stored(lab) == {}


@pytest.mark.parametrize("words", ["--root ~", "--root ../..", "--root /", "--root=", "--host a/b", "--no-host a.b"])
def test_a_bad_option_changes_nothing(lab, words):
    assert lab.ctl("add", *words.split(), check=False).returncode == 2
    assert list(lab.crewd_home.iterdir()) == []


def test_a_root_starts_at_the_repo_and_keeps_the_default_ones(lab):
    ours, usual = lab.create("ours", root=lab.repo.parent / "trees"), lab.create("usual", root=lab.home / "usual")
    lab.start(defaults=['worktree_roots = ["~/usual"]'], repos=[])
    lab.ctl("add", lab.repo, "--root", "../trees", cwd=lab.home)
    assert lab.status(ours)["managed"] and lab.status(usual)["managed"]


def test_grants_add_to_config_toml_and_an_overruled_option_is_named(lab):
    lab.configure('sandbox.hosts = ["a.example"]', 'manage = "roots"')
    done = lab.ctl("add", "--host", "b.example", "--manage", "all")
    assert "a.example, b.example" in done.stdout and "config.toml sets manage for" in done.stderr


def test_add_tells_of_a_landing_that_was_never_fetched_and_takes_nothing(lab):
    lab.commit(tree := lab.create(), {"a": "1\n"})
    lab.git("push", "-q", "origin", "w")
    lab.elsewhere("git merge -q --squash origin/w; git commit -qm squash; git push -q origin main")
    lab.configure(repos=[])
    refs = lab.git("for-each-ref")
    assert "collects ~/dev/repo/.claude/worktrees/w\n" in lab.ctl("add").stdout
    assert tree.exists() and lab.git("for-each-ref") == refs


def test_add_names_what_an_automatic_sweep_takes_however_soon(lab):
    tree = lab.landed()
    write(lab.crewd_home / "config.toml", '[defaults]\ngc.activity_window = "0s"\n')
    lab.launch()
    assert "the next sweep collects ~/dev/repo/.claude/worktrees/w" in lab.ctl("add").stdout
    eventually(lambda: not tree.exists())


def test_remove_refuses_a_worktree_however_it_is_named(lab):
    tree = lab.create()
    (tree / "src").mkdir()
    lab.start(repos=[])
    lab.ctl("add")
    for name in tree, tree / "src", "w":
        refused = lab.ctl("remove", name, check=False)
        assert refused.returncode == 2 and "crewctl done" in refused.stderr and lab.status(tree)
    lab.sh(re.search("`(crewctl remove .*?)`", refused.stderr)[1])
    assert lab.json("status")["repos"] == []
