"""Notice, prepare, prove merged, collect: through the real commands."""

import json
import os
import shutil
import signal
import stat
import subprocess
import time

import pytest

from tests.lab import eventually, read, write

HOOK = "echo ran >> hook.out"


@pytest.fixture(params=["quiet", "defaults"])
def lab(make_lab, request):
    """Each test also runs as users do: in the default sandbox, collecting by itself, with a 30-minute window."""
    lab = make_lab()
    if request.param == "defaults":
        lab.defaults = []
    return lab


def test_a_new_worktree_is_prepared_unasked(lab):
    lab.repo_hook(HOOK)
    write(lab.repo / ".env", "K=1\n")
    lab.start()
    tree = lab.create()
    eventually(lambda: read(tree / "hook.out"))
    assert lab.ctl("wait", tree).returncode == 0
    assert read(tree / ".env") == "K=1\n"
    assert lab.git("status", "--porcelain", cwd=tree) == ""


def test_the_hook_waits_for_a_checkout_that_comes_later(lab):
    lab.repo_hook("cat lines > hook.out")
    lab.start()
    tree = lab.create("w", "--no-checkout")
    assert lab.ctl("wait", tree, "--timeout", "0.3s", check=False).returncode == 124
    lab.git("reset", "-q", "--hard", cwd=tree)
    eventually(lambda: read(tree / "hook.out") == read(lab.repo / "lines"))


def test_roots_may_be_absent_deleted_or_links(lab):
    lab.repo_hook(HOOK)
    (lab.home / "real").mkdir()
    (lab.home / "link").symlink_to("real")
    lab.start('worktree_roots = ["~/link/{repo}"]', 'gc.interval = "1h"')
    for root in lab.repo / ".claude/worktrees", lab.home / "link/repo":
        for _ in range(2):
            tree = lab.create(root=root)
            eventually(lambda: read(tree / "hook.out"))  # noqa: B023
            assert lab.prepared(tree) == "ready"
            lab.git("worktree", "remove", tree)
            lab.git("branch", "-qD", "w")
            shutil.rmtree(root)


def test_exactly_once_across_restarts_and_missed_events(lab):
    lab.repo_hook(HOOK)
    old = lab.create("old")
    lab.start()
    first = lab.create("first")
    assert lab.prepared(first) == "ready"
    assert lab.stop() == 0
    second = lab.create("second")
    lab.launch()
    assert [lab.prepared(tree) for tree in (old, first, second)] == ["adopted", "ready", "ready"]
    assert [read(tree / "hook.out") for tree in (old, first, second)] == ["", "ran\n", "ran\n"]


def test_a_name_reused_while_the_daemon_was_down_is_a_new_worktree(lab):
    lab.repo_hook(HOOK)
    lab.start()
    assert lab.prepared(tree := lab.create()) == "ready"
    lab.stop()
    lab.git("worktree", "remove", tree)
    lab.git("worktree", "add", "-q", tree, "w")
    lab.launch()
    assert (lab.prepared(tree), read(tree / "hook.out")) == ("ready", "ran\n")


def test_a_worktree_outside_the_roots_is_listed_and_never_touched(lab):
    lab.repo_hook(HOOK)
    lab.start()
    tree = lab.landed(root=lab.home)
    lab.gc(ignore_activity=True)
    assert not lab.status(tree)["managed"]
    assert lab.reasons(tree) - {"recent"} == {"unmanaged"}
    assert lab.ctl("prepare", tree, check=False).returncode == 1
    assert not (tree / "hook.out").exists()


def test_a_failed_hook_is_logged_and_advisory(lab):
    lab.repo_hook("echo registry is $((6*7)) down; exit 7")
    lab.start()
    tree = lab.create()
    assert lab.ctl("wait", tree, check=False).returncode == 1
    assert "registry is 42 down" in lab.ctl("logs", tree).stdout
    barrier = lab.ctl("wait", tree, "--", "sh", "-c", "exit 9", check=False)
    assert (barrier.returncode, "warning" in barrier.stderr) == (9, True)


def test_a_squash_on_the_remote_is_fetched_and_collected_on_schedule(lab):
    tree = lab.create()
    lab.commit(tree, {"a": "1\n"})
    lab.commit(tree, {"a": "2\n"})
    lab.git("push", "-q", "origin", "w")
    lab.start("gc.auto = true", 'gc.interval = "1s"', 'gc.activity_window = "2s"')
    before = lab.git("rev-parse", "main", "origin/main")
    lab.elsewhere("git merge -q --squash origin/w; git commit -qm squash; git push -q")
    eventually(lambda: not lab.git("branch", "--list", "w"))
    assert not tree.exists()
    assert lab.git("rev-parse", "main", "origin/main") == before
    assert not (lab.repo / ".git/FETCH_HEAD").exists()


def test_a_moved_base_is_noticed_without_the_schedule(lab):
    lab.commit(tree := lab.create(), {"a": "1\n"})
    lab.start('gc.interval = "1h"')
    assert lab.status(tree)["merge"]["state"] == "unmerged"
    lab.squash()
    eventually(lambda: lab.status(tree, refresh=False)["merge"]["state"] == "merged")


def test_collection_happens_when_the_window_ends_not_at_the_next_tick(lab):
    tree = lab.landed()
    lab.start("gc.auto = true", 'gc.interval = "1h"', 'gc.activity_window = "3s"')
    eventually(lambda: not tree.exists())


def test_the_default_window_is_thirty_minutes(lab):
    idle, recent = lab.landed("idle"), lab.landed("recent")
    lab.backdate(idle, 31 * 60)
    lab.backdate(recent, 28 * 60)
    lab.defaults = []
    lab.start()
    eventually(lambda: not idle.exists())
    gc = lab.status(recent)["gc"]
    assert (gc["verdict"], gc["action"]) == ("keep", "collect") and 0 < gc["due"] - time.time() <= 120


def test_nothing_is_fetched_unless_a_worktree_waits_to_merge(lab):
    tree = lab.create()
    lab.start()
    lab.gc()
    assert lab.git("for-each-ref", "refs/crewd") == ""
    lab.commit(tree, {"a": "1\n"})
    lab.gc()
    assert "refs/crewd/remotes/origin/main" in lab.git("for-each-ref", "refs/crewd")


def test_fetching_backs_off_while_it_fails(lab):
    attempts = lab.top / "attempts"
    lab.commit(lab.create(), {"a": "1\n"})
    lab.git("config", "remote.origin.uploadpack", f"python -c 'import time; print(time.time())' >> {attempts}; false")
    lab.start('gc.interval = "0.2s"')
    eventually(lambda: read(attempts).split()[3:])
    times = [float(line) for line in read(attempts).split()]
    assert times[3] - times[2] >= 0.2 * 7
    assert "cannot fetch" in lab.json("status")["warnings"][0]


def test_looking_leaves_no_mark_but_each_worktrees_id(lab):
    marker = lab.top / "ran"
    tree = lab.landed()
    lab.commit(lab.create("other"), {"lines": "other\n"})
    os.utime(tree / "lines")
    write(lab.repo / ".git/hooks/reference-transaction", f"#!/bin/sh\ntouch {marker}\n").chmod(0o755)
    lab.git("config", "core.fsmonitor", lab.repo / ".git/hooks/reference-transaction")

    def state():
        admins = set(lab.repo.glob(".git/worktrees/*"))
        return {path: path.lstat().st_mtime_ns for path in lab.repo.rglob("*") if path not in admins}

    before = state()
    lab.start("gc.fetch = false")
    assert [row["path"] for row in lab.gc(dry_run=True, ignore_activity=True)["collected"]] == [str(tree)]
    lab.ctl("why", tree)
    after = state()
    assert {path.name for path in after.keys() - before.keys()} == {"crewd-id"}
    assert before.items() <= after.items()
    lab.gc(ignore_activity=True)
    assert (tree.exists(), marker.exists()) == (False, False)


def test_one_broken_repo_stops_no_other(lab):
    broken, corrupt = lab.repo, lab.new_repo("corrupt")
    lab.commit(lab.create(), {"a": "1\n"})
    lab.new_repo("good")
    tree = lab.landed()
    shutil.rmtree(broken / ".git")
    for folder in (corrupt / ".git/objects").glob("??"):
        shutil.rmtree(folder)
    lab.start(repos=[broken, lab.home / "absent", corrupt, lab.repo])
    result = lab.gc(ignore_activity=True)
    assert [row["path"] for row in result["collected"]] == [str(tree)]
    assert [row["merge"]["state"] for row in result["kept"]] == ["unknown"]
    assert any("is not a git repository" in warning for warning in result["warnings"])


def test_one_instance_with_a_private_socket_and_a_clean_stop(lab):
    said = lab.ctl("status", check=False)
    assert (said.returncode, "crewctl install" in said.stderr) == (3, True)
    lab.start()
    assert "already running" in lab.run("crewd", check=False).stderr
    assert [stat.S_IMODE((lab.crewd_home / name).stat().st_mode) for name in ("run", "state")] == [0o700, 0o700]
    lab.stop(signal.SIGKILL)
    lab.launch()
    assert lab.stop() == 0
    assert not (lab.crewd_home / "run/crewd.sock").exists()


def test_a_repo_named_on_the_command_line_needs_no_settings(lab):
    lab.env["CREWD_HOME"] = str(lab.top / ("long" * 30))
    lab.crewd_home = lab.top / ("long" * 30)
    lab.launch("crewd", ".", "--prepare", HOOK, "--runner", "none", cwd=lab.repo)
    tree = lab.create()
    lab.ctl("wait", cwd=tree)
    assert read(tree / "hook.out") == "ran\n"


def test_the_log_records_changes_and_not_passes(lab):
    lab.landed()
    lab.start()
    before = lab.ctl("logs", "--json").stdout
    for _ in range(5):
        lab.call("status", refresh=True)
    assert lab.ctl("logs", "--json").stdout == before
    assert "worktree merged" in [json.loads(line)["message"] for line in before.splitlines()]


def test_following_the_log_survives_rotation_and_restarts(lab):
    lab.repo_hook("echo step $((6*7))")
    lab.start()
    with open(lab.top / "tail", "w") as tail, open(lab.top / "hook-tail", "w") as hook_tail:
        lab.spawn("crewctl", "logs", "-f", stdout=tail)
        lab.spawn("crewctl", "logs", "-f", lab.repo / ".claude/worktrees/w", stdout=hook_tail)
    stalled = lab.spawn("crewctl", "logs", "-f", stdout=subprocess.PIPE)
    stalled.send_signal(signal.SIGSTOP)
    eventually(lambda: "started" in read(lab.top / "tail"))
    lab.stop()
    with open(lab.crewd_home / "state/logs/crewd.log", "a") as log:
        log.write("padding\n" * 300_000)
    lab.launch()
    tree = lab.create()
    eventually(lambda: str(tree) in read(lab.top / "tail") and "step 42" in read(lab.top / "hook-tail"))
    stalled.kill()
    assert (lab.crewd_home / "state/logs/crewd.log.1").exists()
    lab.stop()
    assert lab.ctl("logs").stdout.count("  started") == 2


def test_a_fresh_worktree_at_anothers_landed_tip_is_empty(lab):
    lab.git("config", "core.logAllRefUpdates", "false")
    lab.commit(done := lab.create("done"), {"a": "1\n"})
    lab.start()
    lab.git("merge", "-q", "--ff-only", "done")
    assert [lab.status(tree)["merge"]["state"] for tree in (done, lab.create("fresh"))] == ["merged", "empty"]


def test_a_refresh_waits_for_all_that_it_reports(lab):
    trees = [lab.landed(f"w{number}") for number in range(10)]
    lab.start('gc.activity_window = "30m"', 'gc.interval = "1h"')
    write(trees[-1] / "notes")
    assert lab.status(trees[-1])["gc"]["reasons"][0]["code"] == "dirty"
    assert len(lab.gc(ignore_activity=True)["collected"]) == 9
