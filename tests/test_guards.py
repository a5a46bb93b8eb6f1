"""Each guard beats the proof. One daemon sees every case, beside a twin that nothing guards."""

import json
import os
import shlex
import sys
import time

import psutil
import pytest

from tests.lab import contents, read, write

SUBMODULE = "git submodule -q update --init; "
CLONE = 'git clone -q "$HOME/../lib" scratch/x; cd scratch/x; '
GUARDED = {
    "edit": ("echo x >>lines", "dirty"),
    "staged": ("echo x >new; git add new", "dirty"),
    "deleted": ("rm lines", "dirty"),
    "untracked": ("echo x >notes", "dirty"),
    "assume-unchanged": ("git update-index --assume-unchanged lines; echo x >>lines", "dirty"),
    "assume-unchanged-deleted": ("git update-index --assume-unchanged lines; rm lines", "dirty"),
    "skip-worktree": ("git update-index --skip-worktree lines; echo x >>lines", "dirty"),
    "mode": ("chmod +x lines", "dirty"),
    "unignored-by-a-nested-rule": (
        "mkdir d; echo '!keep.out' >d/.gitignore; echo .gitignore >>d/.gitignore; touch d/keep.out",
        "dirty",
    ),
    "rebase": ("GIT_SEQUENCE_EDITOR='echo break >' git rebase -qi HEAD", "operation"),
    "bisect": ("git bisect start", "operation"),
    "index-lock": ('touch "$(git rev-parse --git-dir)/index.lock"', "operation"),
    "nested-clone": ("git init -q scratch/x", "nested"),
    "clone-edit": (CLONE + "echo x >>f", "nested"),
    "clone-hidden-edit": (CLONE + "git update-index --assume-unchanged f; echo x >>f", "nested"),
    "clone-commit": (CLONE + "git commit -q --allow-empty -m only", "nested"),
    "clone-stash": (CLONE + "echo x >>f; git stash -q", "nested"),
    "link-to-elsewhere": ("ln -s ../../../lib data", "dirty"),
    "nested-bare": ("git init -q --bare scratch/x.git", "nested"),
    "nested-worktree": ("git worktree add -q -b kid node_modules/kid main", "nested"),
    "submodule-edit": (SUBMODULE + "echo x >>lib/f", "dirty"),
    "submodule-hidden-edit": (SUBMODULE + "git -C lib update-index --assume-unchanged f; echo x >>lib/f", "dirty"),
    "submodule-never-checked-out": ("echo x >lib/notes", "dirty"),
    "submodule-branch": (
        SUBMODULE + "cd lib; git switch -qc s; git commit -q --allow-empty -m only; git switch -qd HEAD^",
        "nested",
    ),
    "submodule-reflog": (SUBMODULE + "cd lib; git commit -q --allow-empty -m lost; git switch -qd HEAD^", "nested"),
    "submodule-stash": (SUBMODULE + "echo x >>lib/f; git -C lib stash -q; git submodule -q deinit lib", "nested"),
    "lock": ("git worktree lock --reason 'on a usb disk' .", "locked"),
    "bare-lock": ("git worktree lock .", "locked"),
    "live-lock": (f"git worktree lock --reason 'claude session x (pid {os.getpid()})' .", "locked"),
    "checked-out-twice": ('git worktree add -qf "$HOME/twin" "$(git branch --show-current)"', "protected"),
    "long-lived": ("git branch -m release/1.2", "protected"),
    "protected-by-settings": ("git branch -m keep/this", "protected"),
}
UNGUARDED = {
    "plain": ":",
    "clean-submodule": SUBMODULE,
    "linked-dependencies": "ln -s ../../../node_modules node_modules",
    "link-to-the-main-checkout": "mkdir -p ../../../assets; ln -s ../../../assets assets",
    "clean-clone": CLONE
    + 'git config filter.x.clean "touch $HOME/ran"; echo "* filter=x" >.git/info/attributes; touch f',
    "finder": "mkdir new; touch .DS_Store new/.DS_Store",
    "split-index": "git update-index --split-index",
    "release-validation": ":",
    "flagged-but-unchanged": "git update-index --assume-unchanged lines",
    "dead-lock": "git worktree lock --reason \"claude agent agent-a1 (pid $(sh -c 'echo $$') start 1)\" .",
}


def add_submodule(lab):
    lab.sh(f"git init -q -b main {lab.top}/lib; cd {lab.top}/lib; echo 1 >f; git add f; git commit -qm lib")
    lab.git("submodule", "-q", "add", lab.top / "lib", "lib")
    lab.publish()


def test_guards_keep_and_their_absence_collects(lab):
    lab.sh("git init -q --bare fixture.git; touch fixture.git/objects/.keep fixture.git/refs/.keep")
    add_submodule(lab)
    trees = {name: lab.landed(name) for name in [*GUARDED, *UNGUARDED]}
    for name, tree in trees.items():
        lab.sh(GUARDED[name][0] if name in GUARDED else UNGUARDED[name], cwd=tree)
    for hiding in "status.showUntrackedFiles no", "core.fileMode false", "diff.ignoreSubmodules all":
        lab.git("config", *hiding.split())
    before = {name: contents(trees[name]) for name in GUARDED}
    lab.start('gc.protect = ["keep/*"]')
    swept = lab.gc(ignore_activity=True)
    assert [row for row in swept["kept"] if os.path.basename(row["path"]) in UNGUARDED] == []
    assert {os.path.basename(row["path"]) for row in swept["collected"]} == set(UNGUARDED)
    assert [entry["holds"]["unique"] for entry in lab.trash()] == [[]] * len(UNGUARDED)
    assert not (lab.home / "ran").exists()
    assert {name: contents(trees[name]) for name in GUARDED} == before
    assert {name: lab.reasons(trees[name]) for name in GUARDED} == {name: {code} for name, (_, code) in GUARDED.items()}


def test_processes_and_sessions_keep_until_they_end(lab):
    inside, reading, session = (lab.landed(name) for name in ("inside", "reading", "session"))
    with open(reading / "lines") as file:
        users = [lab.spawn("sleep", 99, cwd=inside), lab.spawn("sleep", 99, stdin=file), lab.spawn("sleep", 99)]
    write(
        lab.home / f".claude/sessions/{users[2].pid}.json", json.dumps({"pid": users[2].pid, "cwd": f"{session}/src"})
    )
    write(lab.home / ".claude/sessions/notes.key", "not json")
    lab.start()
    assert lab.gc()["collected"] == []
    assert [lab.reasons(tree) for tree in (inside, reading, session)] == [{"in_use"}] * 3
    for user in users:
        user.kill()
        user.wait()
    assert len(lab.gc()["collected"]) == 3


def test_a_reused_pid_does_not_keep_a_lock_alive(lab, need):
    need(sys.platform == "linux", "Linux")
    live, reused = lab.landed("live"), lab.landed("reused")
    with open("/proc/self/stat") as stat:
        start = stat.read().rpartition(")")[2].split()[19]
    lab.git("worktree", "lock", "--reason", f"claude session a (pid {os.getpid()} start {start})", live)
    lab.git("worktree", "lock", "--reason", f"claude session b (pid {os.getpid()} start 1)", reused)
    lab.start()
    assert [row["path"] for row in lab.gc()["collected"]] == [str(reused)]
    lab.ctl("restore", reused)
    assert lab.git("worktree", "list", "--porcelain").count("locked") == 1


def test_oddities_are_reported_and_left(lab):
    linked, missing = lab.landed("linked"), lab.landed("missing")
    linked.rename(lab.home / "moved")
    linked.symlink_to(lab.home / "moved")
    missing.rename(lab.home / "unmounted")
    stray = write(lab.repo / ".claude/worktrees/stray/notes")
    listed = lab.git("worktree", "list", "--porcelain")
    lab.start()
    result = lab.gc()
    assert {row["path"]: row["gc"]["reasons"][0]["code"] for row in result["kept"]} == {
        str(linked): "protected",
        str(missing): "unknown",
    }
    assert str(stray.parent) in result["warnings"][0]
    assert lab.ctl("force-gc", stray.parent, check=False).returncode == 1
    assert (stray.exists(), lab.git("worktree", "list", "--porcelain")) == (True, listed)


def backdate(lab, tree, seconds=7200):
    for path in [*tree.rglob("*"), *(lab.repo / ".git/worktrees" / tree.name).rglob("*")]:
        if path.name != "commondir":
            os.utime(path, (time.time() - seconds,) * 2, follow_symlinks=False)


def test_what_counts_as_activity(lab):
    cases = {
        "edit": "touch lines",
        "ignored": "mkdir scratch; touch scratch/notes",
        "git": "git reset -q",
        "dependencies": "mkdir node_modules; touch node_modules/x",
        "nothing": ":",
    }
    for name, script in cases.items():
        backdate(lab, tree := lab.landed(name))
        lab.sh(script, cwd=tree)
    lab.start('gc.activity_window = "30m"')
    assert {row["branch"] for row in lab.gc()["collected"]} == {"dependencies", "nothing"}
    assert lab.ctl("status").stdout.count("force-gc takes it in 30m") == 3
    assert len(lab.json("gc", "--ignore-activity")["collected"]) == 3


def test_pins_the_pause_and_a_running_hook_keep(lab):
    tree = lab.landed()
    lab.start(f'hooks.prepare_worktree = "while ! test -e {lab.top}/go; do sleep 0.05; done"')
    for hold, lift, code in (["pin", tree], ["unpin", tree], "pinned"), (["pause"], ["resume"], "paused"):
        lab.ctl(*hold)
        lab.stop()
        lab.launch()
        assert (lab.gc()["collected"], lab.reasons(tree)) == ([], {code})
        lab.ctl(*lift)
    lab.call("prepare", path=tree)
    assert lab.gc()["collected"] == []
    assert "preparing" in lab.reasons(tree)
    write(lab.top / "go")
    assert lab.prepared(tree) == "ready"
    assert len(lab.gc()["collected"]) == 1


def test_the_environment_can_turn_collection_off(lab):
    tree = lab.landed()
    lab.env["WORKTREE_GC"] = "0"
    lab.start("gc.auto = true")
    assert (lab.gc()["collected"], tree.exists()) == ([], True)


INTRUDER = """
import os, subprocess, sys
from crewd.daemon.main import main
script, tree = sys.argv.pop(), sys.argv.pop()
def intrude(event, args, done=[]):
    if event == "os.rename" and os.fspath(args[0]) == tree and not done:
        done.append(subprocess.run(script, shell=True, cwd=args[0], check=True))
sys.addaudithook(intrude)
main()
"""


@pytest.mark.parametrize(
    "script",
    [
        "echo late >>lines",
        "mkdir scratch; echo late >scratch/notes",
        "git commit -q --allow-empty -m late",
        "git worktree lock .",
        "sleep 99 >/dev/null 2>&1 & echo $! >{pid}",
    ],
)
def test_someone_who_gets_in_after_the_last_check_gets_the_worktree_back(lab, script):
    tree, pid = lab.landed(), lab.top / "pid"
    lab.configure()
    lab.launch(sys.executable, "-c", INTRUDER, tree, script.format(pid=shlex.quote(str(pid))))
    try:
        assert lab.gc()["collected"] == []
    finally:
        if pid.exists():
            psutil.Process(int(read(pid))).kill()
    assert lab.git("branch", "--show-current", cwd=tree) == "w"
    assert ("late" in lab.sh("cat lines scratch/notes 2>&1 || :; git log -1", cwd=tree)) == ("late" in script)
    assert (lab.trash(), lab.git("for-each-ref", "refs/crewd/trash")) == ([], "")
    assert lab.status(tree)["prepare"]["state"] == "adopted"
