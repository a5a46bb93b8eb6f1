"""Finding the repos that agents have used."""

import json
import os
import shutil

import pytest

from crewd.config import added, load
from crewd.discovery.finder import Finder
from tests.hooking import claude_event, hook, hooks
from tests.lab import eventually, read, write


@pytest.fixture(autouse=True)
def in_the_labs_home(lab, monkeypatch):
    monkeypatch.setattr(os, "environ", lab.env)


def born(lab, name):
    return (lab.repo / ".git/worktrees" / name / "commondir").stat().st_mtime


def test_each_tools_list_and_folder_names_repos(lab):
    claude, codex, gemini, copilot, cursor = map(lab.new_repo, ["clàude x", "codex", "gemini", "copilot", "cursor"])
    lab.create(root=lab.home / ".cursor/worktrees/cursor/feat")
    lab.git("init", "-q", lab.home)
    others = [f"{lab.home}/gone", f"{lab.home}/dev", "relative", "/\0", "/\ud83d"]
    write(lab.home / ".claude.json", json.dumps({"projects": dict.fromkeys([str(claude), *others], "\ud83d")}))
    write(lab.home / ".codex/config.toml", f'[projects."{codex}"]\ntrust_level = "trusted"\n')
    write(lab.home / ".gemini/projects.json", json.dumps({"projects": {str(gemini): "gemini"}}))
    write(lab.home / ".copilot/session-state/s/workspace.yaml", f"cwd: /\ngit_root: {copilot}\n")
    assert set(Finder().look().repos) == set(map(str, [claude, codex, gemini, copilot, cursor]))


def test_only_the_worktree_that_reveals_a_repo_is_new(lab):
    finder = Finder()
    assert finder.look().repos == {}
    lab.create("old")
    eventually(lambda: write(lab.top / "clock").stat().st_mtime > born(lab, "old") + 0.2)
    (lab.home / ".codex/worktrees/ab12").mkdir(parents=True)
    assert finder.look().again_in is not None
    lab.create("new", root=lab.home / ".codex/worktrees/ab12")
    assert born(lab, "old") < finder.look().repos[str(lab.repo)] <= born(lab, "new")


def test_a_repo_is_remembered_until_it_has_gone(lab):
    tree = lab.create(root=lab.home / ".codex/worktrees/ab12")
    Finder().look()
    lab.git("worktree", "remove", tree)
    finder = Finder()
    assert list(finder.look().repos) == [str(lab.repo)]
    shutil.rmtree(lab.repo)
    assert finder.look().repos == {}


def test_a_discovered_repo_gets_no_secrets_and_a_removal_lasts(lab):
    def secrets():
        return [repo.build_secrets for repo in load.load(discovered=[str(lab.repo), "/gone"]).settings.repos]

    assert secrets() == []
    lab.configure(top=["discover = true"], repos=[])
    assert secrets() == [()]
    added.remove(str(lab.repo))
    assert secrets() == []
    lab.ctl("add")
    assert secrets() == [("NPM_TOKEN", "BUF_TOKEN")]


@pytest.mark.parametrize("way", ["central folder", "agent's hook"])
def test_the_worktree_that_reveals_a_repo_is_prepared_without_secrets_or_trust(lab, way):
    lab.repo_hook('echo "[$NPM_TOKEN$MY_SECRET]" >hook.out')
    hooks(lab, hook("theirs", "touch ran.out", "worktree_created"), file=lab.repo / ".crewd/conditional-hooks.json")
    lab.env |= {"NPM_TOKEN": "s3cret", "MY_SECRET": "s3cret"}
    lab.start(top=["discover = true"], defaults=['manage = "agents"', 'prepare.env = ["NPM_*", "MY_SECRET"]'], repos=[])
    if way == "central folder":
        tree = lab.create(root=lab.home / ".codex/worktrees/ab12")
    else:
        claude_event(lab, tree := lab.create())
    assert eventually(lambda: read(tree / "hook.out")) == "[]\n"
    assert lab.json("conditional-hooks")["sources"][1]["status"] == "untrusted"


def test_a_repo_that_has_gone_is_dropped_quietly(lab):
    write(lab.home / ".claude.json", json.dumps({"projects": {str(lab.repo): {}}}))
    write(lab.crewd_home / "setup.toml", f"discover = true\nrepos = [{json.dumps(str(lab.repo))}]\n")
    lab.launch()
    assert lab.json("status")["repos"]
    shutil.rmtree(lab.repo)
    assert lab.json("status", "--refresh")["warnings"] == []
    eventually(lambda: not lab.json("status")["repos"], 90)  # at the latest, at discovery's next timed look
