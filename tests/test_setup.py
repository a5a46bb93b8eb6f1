"""`crewctl setup`."""

import json
import os
import pty
import shutil

import pytest

from crewd.ctl.install.agents import AGENTS
from tests.lab import contents, eventually, read, write

NO_WINDOW = '# mine\n[defaults]\nrunner = "none"\ngc.activity_window = "0s"\n'


@pytest.fixture(autouse=True)
def no_agent_on_path(lab):
    """A folder that has an agent is replaced by links to its other programs."""
    folders = lab.env["PATH"].split(":")
    for number, folder in enumerate(folders):
        if any(shutil.which(agent, path=folder) for agent in AGENTS):
            (links := lab.top / f"path-{number}").mkdir()
            for name in set(os.listdir(folder)) - set(AGENTS):
                (links / name).symlink_to(os.path.join(folder, name))
            folders[number] = str(links)
    lab.env["PATH"] = ":".join(folders)


def everything(lab):
    return {path: path.stat().st_mtime_ns for top in (lab.home, lab.crewd_home) for path in top.rglob("*")}


def test_the_plan_changes_nothing_and_is_what_the_daemon_then_does(lab):
    lab.publish({"package.json": "{}", "package-lock.json": "{}", ".gitignore": ".claude/\n.env*\n"})
    write(lab.repo / ".env.production")
    write(lab.crewd_home / "config.toml", NO_WINDOW)
    merged = [lab.landed("a"), lab.landed("b", root=lab.home / ".cursor/worktrees/repo")]
    dirty, busy, outside, pushed = lab.landed("c"), lab.landed("d"), lab.landed("e", lab.top), lab.create("f")
    write(dirty / "notes")
    lab.spawn("sleep", "60", cwd=busy)
    lab.commit(pushed, {"f": "1"})
    lab.git("push", "-q", "origin", "f")
    lab.elsewhere("git merge -q --squash origin/f; git commit -qm landed; git push -q")
    before = everything(lab)
    said = lab.ctl("setup", "--dry-run").stdout
    [repo] = lab.json("setup", "--dry-run")["repos"]
    assert lab.ctl("setup", check=False).returncode == 2
    assert everything(lab) == before
    assert all(words in said for words in ("npm ci", ".env.production", "1 Cursor", "1 elsewhere", "2 worktrees ("))
    assert {tree["path"] for tree in repo["worktrees"] if tree["action"]} == set(map(str, merged))
    assert [tree["path"] for tree in repo["worktrees"] if tree["collected_if_merged"]] == [str(pushed)]
    assert [tree["path"] for tree in repo["worktrees"] if tree["cleanable"]] == [str(outside)]

    [repo] = lab.json("setup", "--yes", "--no-service")["repos"]
    merged.append(pushed)
    assert {tree["path"] for tree in repo["worktrees"] if tree["action"]} == set(map(str, merged))
    lab.launch()
    eventually(lambda: not any(tree.exists() for tree in merged))
    lab.gc()
    assert {entry["path"] for entry in lab.trash()} == set(map(str, merged))
    assert read(lab.crewd_home / "config.toml") == NO_WINDOW


def test_it_can_be_run_again_and_undone(lab):
    write(lab.crewd_home / "config.toml", NO_WINDOW)
    first, second = lab.repo, lab.new_repo("deep/er é")
    write(lab.home / ".claude.json", json.dumps({"projects": {str(first): {}, "/gone": {}}}))
    write(lab.home / ".claude/settings.json", '{"model": "opus"}\n')
    write(lab.home / ".gemini/settings.json", "{broken")
    write(lab.home / ".codex/config.toml", "")
    lab.ctl("install", "copilot")
    lab.launch()
    before = contents(lab.home)

    def watched():
        return sorted(repo["path"] for repo in lab.json("status")["repos"])

    said = lab.ctl("setup", "--yes", "--no-service").stdout
    assert "until you trust it" in said and "Gemini CLI is left out" in said
    assert "hook claude" in read(lab.home / ".claude/settings.json")
    assert watched() == [str(first)]
    lab.ctl("remove", first)
    again = lab.json("setup", "--yes", "--no-service", lab.home / "dev")
    assert (again["removed"], watched()) == ([str(first)], [str(second)])

    assert lab.json("setup", "--undo", "--yes")["uninstalls"] == ["claude", "codex"]
    after = contents(lab.home)
    assert after.pop(".codex/hooks.json")[0] == b"{}\n"
    assert (after, watched()) == (before, [])
    assert "nothing to undo" in lab.ctl("setup", "--undo").stdout


def test_a_terminal_is_asked_and_then_offered_clean(lab):
    write(lab.crewd_home / "config.toml", NO_WINDOW)
    outside = lab.landed(root=lab.top / "elsewhere")
    lab.launch()
    for answers, code in ("n\n", 1), ("y\ny\ny\n", 0):
        assert outside.exists() and not (lab.crewd_home / "setup.toml").exists()
        keyboard, terminal = pty.openpty()
        os.write(keyboard, answers.encode())
        assert lab.spawn("crewctl", "setup", "--no-service", lab.repo, stdin=terminal).wait(60) == code
        os.close(keyboard)
        os.close(terminal)
    assert not outside.exists()


def test_a_failed_self_test_turns_nothing_on(lab):
    write(lab.crewd_home / "config.toml", '[defaults]\nrunner = "safehouse"\n')
    write(lab.top / "bin/safehouse", "#!/bin/sh\nexit 1\n").chmod(0o755)
    write(lab.home / ".claude/settings.json", "{}")
    before = everything(lab)
    done = lab.ctl("setup", "--yes", "--no-service", check=False, env={"PATH": f"{lab.top}/bin:{lab.env['PATH']}"})
    assert (done.returncode, "self-test failed" in done.stderr, everything(lab)) == (1, True, before)


def test_trouble_is_named_and_stops_nothing_else(lab):
    lab.publish({".groundcrew/config.json": "{"})
    write(lab.crewd_home / "config.toml", '[defaults]\nmanage = "roots"\n')
    lab.new_repo("sound")
    said = lab.ctl("setup", "--dry-run", lab.home).stdout
    assert "is not valid JSON" in said and "~/dev/sound" in said and "keeps manage off" in said
    done = lab.ctl("setup", "--yes", lab.home / "typo", check=False)
    assert (done.returncode, "typo is not a folder" in done.stderr) == (2, True)
