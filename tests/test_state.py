"""What a real daemon knows stays right through backups, failures and changes of settings."""

import json
import os
import socket
import sys

from tests.hooking import hook, hooks
from tests.lab import eventually, read, write


def test_a_worktree_keeps_its_id_and_pin_through_a_backup(lab):
    hooks(lab, hook("tidy", f"touch {lab.top}/removed", "worktree_removed"))
    tree = lab.landed()
    lab.start()
    id = lab.status(tree)["id"]
    lab.ctl("pin", tree)
    lab.stop()
    lab.sh("tar cf backup.tar repo; rm -rf repo; tar xf backup.tar", cwd=lab.repo.parent)
    lab.launch()
    assert [(row["id"], row["gc"]["reasons"][0]["code"]) for row in lab.gc()["kept"]] == [(id, "pinned")]
    assert not (lab.top / "removed").exists()


def test_a_repo_whose_records_cannot_be_loaded_is_shown_and_left_alone(lab):
    tree = lab.landed()
    lab.start()
    lab.stop()
    [file] = lab.crewd_home.glob("state/repos/*.json")
    write(file, newer := json.dumps(json.loads(read(file)) | {"version": 99}))
    lab.launch()
    lab.gc()
    status = lab.json("status")
    assert [repo["path"] for repo in status["repos"]] == [str(lab.repo)]
    assert "written by a newer crewd" in status["warnings"][0]
    assert tree.exists() and read(file) == newer


def test_a_task_for_an_unknown_repo_is_refused(lab):
    known = lab.repo
    other = lab.new_repo("other")
    lab.start(repos=[known])
    assert "not in a repo that crewd knows" in lab.call("task", path=other, branch="w", skip=True)["error"]["message"]
    assert lab.call("task", path=lab.home, branch="w", skip=True)["result"]["repo"] == str(known)


def test_a_failed_teardown_is_shown_and_tried_again_after_a_restart(lab):
    hooks(lab, hook("tidy", f"test -e {lab.top}/up && touch {lab.top}/freed", "worktree_removed"))
    lab.landed()
    lab.start()
    [warning] = lab.gc()["warnings"]
    assert 'the worktree_removed hook "tidy"' in warning
    lab.stop()
    write(lab.top / "up")
    lab.launch()
    assert lab.gc()["warnings"] == [] and (lab.top / "freed").exists()


def test_hanging_remotes_do_not_starve_a_healthy_one(lab):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        repos = []
        for number in range(6):
            repos.append(lab.new_repo(f"hanging{number}"))
            lab.commit(lab.create(), {"a": "1\n"})
            lab.git("remote", "set-url", "origin", f"http://127.0.0.1:{silent.getsockname()[1]}/x")
        repos.append(lab.new_repo("healthy"))
        lab.commit(tree := lab.create(), {"a": "1\n"})
        lab.git("push", "-q", "origin", "w")
        lab.start("gc.auto = true", 'gc.interval = "1s"', repos=repos)
        lab.elsewhere("git merge -q --squash origin/w; git commit -qm squash; git push -q")
        eventually(lambda: not tree.exists())


def test_dropping_and_adding_a_repo_during_a_removal_loses_nothing(lab):
    """The removal is held just after the worktree has moved, where it looks like one that was interrupted."""
    tree, gate = lab.landed(), lab.top / "gate"
    head = lab.git("rev-parse", "w")
    os.mkfifo(gate)
    held = (
        "import crewd.collect.stand_in as s, crewd.daemon.main as m; withdraw = s.withdraw\n"
        f"def slowly(entry): withdraw(entry); open({str(gate)!r}).read()\n"
        "s.withdraw = slowly; m.main()"
    )
    lab.configure()
    lab.launch(sys.executable, "-c", held)
    sweep = lab.spawn("crewctl", "force-gc")
    with gate.open("w"):
        for repos in [], [lab.repo]:
            lab.configure(repos=repos)
            lab.ctl("reload")
        assert not tree.exists()
    sweep.wait(60)
    lab.trash()
    lab.sh("git reflog expire --expire=now --all; git gc -q --prune=now")
    lab.ctl("restore", tree)
    assert lab.git("rev-parse", "HEAD", cwd=tree) == head


def test_removing_a_repo_deletes_its_records_even_with_a_hook_running(lab):
    lab.repo_hook(f"touch {lab.top}/began; sleep 60")
    lab.start(repos=[])
    lab.ctl("add", lab.repo)
    lab.create()
    eventually((lab.top / "began").exists)
    lab.ctl("remove", lab.repo)
    eventually(lambda: not list(lab.crewd_home.glob("state/repos/*.json")))
    lab.stop()
    assert not list(lab.crewd_home.glob("state/repos/*.json"))


def test_a_low_disk_is_mentioned_once_with_what_clean_would_free(lab):
    write(lab.landed() / "scratch/large", os.urandom(3_000_000))
    lab.start("prepare.warm_min_free_gb = 1e9")
    [warning] = eventually(lambda: lab.call("status", refresh=True)["result"]["warnings"])
    assert "`crewctl clean` would free 3." in warning
    lab.call("status", refresh=True)
    assert lab.ctl("logs").stdout.count("the disk is nearly full") == 1


def test_a_mistyped_path_does_not_stand_for_the_worktree_around_it(lab):
    tree = lab.landed()
    lab.start()
    for method in "done", "gc":
        assert lab.call(method, paths=[tree / "typo"])["error"]["message"] == f"{tree}/typo does not exist"
    assert tree.exists()


def test_a_plan_to_clean_sets_nothing_off(lab):
    write((tree := lab.landed()) / "notes")
    lab.start("gc.auto = true", 'gc.interval = "1h"', "gc.fetch = false")
    eventually(lambda: lab.status(tree, refresh=False)["size"])
    (tree / "notes").unlink()
    assert [row["group"] for row in lab.json("clean", "--dry-run")["worktrees"]] == ["merged"]
    assert lab.status(tree, refresh=False)["uncommitted"] == 1
