"""A full disk, a read-only state directory, damaged state, a jumping clock and a fetch that hangs."""

import contextlib
import glob
import json
import os
import shutil
import sys
from pathlib import Path

import pytest

from tests.lab import Lab, contents, eventually, is_running, read, write

PROJECT = Path(__file__).parents[2]


@pytest.fixture
def namespaces(lab, need):
    need(shutil.which("unshare") and lab.run("unshare", "-rm", "true", check=False).returncode == 0, "user namespaces")


def on_a_small_disk(top):
    lab = Lab(top)

    def fill(leave):
        with contextlib.suppress(OSError), open(lab.top / "ballast", "wb", buffering=0) as ballast:
            while True:
                ballast.write(bytes(4096))
        os.truncate(lab.top / "ballast", (lab.top / "ballast").stat().st_size - leave * 4096)

    try:
        lab.start("gc.fetch = false")
        outcomes = set()
        for free_pages in range(0, 30, 2):
            tree = lab.landed(f"w{free_pages}")
            write(tree / "scratch/notes")
            lab.prepared(tree)
            before = contents(tree)
            fill(free_pages)
            outcomes.add(bool(lab.gc(paths=[tree])["collected"]))
            lab.call("restore", path=tree)
            (lab.top / "ballast").unlink()
            lab.call("gc", paths=[tree])  # an error, if there was no room to restore it
            if not tree.exists():
                lab.ctl("restore", tree)
            assert (contents(tree), lab.git("status", "--porcelain", cwd=tree)) == (before, ""), free_pages
            assert lab.git("branch", "--show-current", cwd=tree) == tree.name
        assert outcomes == {False, True}
        lab.git("fsck")
        write(lab.landed("last") / "scratch/notes")
        lab.gc()
        lab.trash()
        fill(0)
        lab.ctl("trash", "empty", "--yes")
        assert lab.trash() == []
    finally:
        lab.close()


def test_a_full_disk(lab, namespaces):
    disk = lab.top / "disk"
    disk.mkdir()
    scenario = f"from {__name__} import on_a_small_disk; on_a_small_disk('{disk}')"
    script = f'mount -t tmpfs -o size=12m tmpfs {disk} && exec {sys.executable} -c "{scenario}"'
    assert lab.run("unshare", "-rm", "sh", "-c", script, cwd=PROJECT).stderr == ""


def test_a_read_only_state_directory_removes_nothing_and_still_prepares(lab, namespaces):
    tree, state = lab.landed(), lab.crewd_home / "state"
    lab.start('hooks.prepare_worktree = "echo ran >> hook.out"')
    lab.stop()
    lab.launch("unshare", "-rm", "sh", "-c", f"mount --bind -o ro {state} {state}; exec crewd")
    result = lab.gc()
    assert (result["collected"], tree.exists()) == ([], True)
    assert "Read-only" in result["kept"][0]["gc"]["reasons"][0]["detail"]
    assert (lab.prepared(new := lab.create("new")), read(new / "hook.out")) == ("ready", "ran\n")
    assert any("cannot save" in warning for warning in lab.json("status")["warnings"])


@pytest.mark.parametrize("content", ["", '{"version": 1, "worktr', '{"version": 1, "worktrees": 3}', "[]", None])
def test_damaged_records_run_no_hook_twice_and_lift_no_pin(lab, content):
    lab.start('hooks.prepare_worktree = "echo ran >> hook.out"')
    assert lab.prepared(tree := lab.landed()) == "ready"
    lab.ctl("pin", tree)
    lab.stop()
    [file] = lab.crewd_home.glob("state/repos/*.json")
    file.unlink() if content is None else file.write_text(content)
    lab.launch()
    assert (lab.prepared(tree), read(tree / "hook.out"), lab.reasons(tree)) == ("adopted", "ran\n", {"pinned"})


def test_state_from_a_newer_release_is_left_untouched(lab):
    tree = lab.landed()
    lab.start()
    lab.stop()
    [file] = lab.crewd_home.glob("state/repos/*.json")
    file.write_text(newer := json.dumps({"version": 99}))
    lab.launch()
    lab.gc()
    assert "newer crewd" in lab.json("status")["warnings"][0]
    assert (read(file), tree.exists()) == (newer, True)


def test_a_clock_that_jumps_both_ways(lab, need):
    need(libraries := glob.glob("/usr/lib/*/faketime/libfaketimeMT.so.1"), "libfaketime")
    offset = write(lab.top / "offset", "+0")
    faked = {"LD_PRELOAD": libraries[0], "FAKETIME_TIMESTAMP_FILE": str(offset), "FAKETIME_NO_CACHE": "1"}
    faked |= {"FAKETIME_DONT_FAKE_MONOTONIC": "1", "NO_FAKE_STAT": "1", "FAKETIME_FORCE_MONOTONIC_FIX": "0"}
    active, waiting = lab.landed("active"), lab.create()
    lab.commit(waiting, {"a": "1\n"})
    lab.git("push", "-q", "origin", "w")
    lab.configure("gc.auto = true", 'gc.activity_window = "30m"', 'gc.interval = "1s"')
    lab.launch(env=lab.env | faked)
    write(lab.top / "next", "+3d").replace(offset)
    assert (lab.gc()["collected"], lab.reasons(active)) == ([], {"recent"})
    eventually(lambda: "clock jumped" in read(lab.top / "daemon.log"))
    write(lab.top / "next", "-3d").replace(offset)
    lab.elsewhere("git merge -q --squash origin/w; git commit -qm squash; git push -q")
    eventually(lambda: lab.status(waiting, refresh=False)["merge"]["state"] == "merged")
    assert (active.exists(), waiting.exists()) == (True, True)


def test_a_hung_fetch_holds_nothing_up_and_dies_with_the_daemon(lab):
    lab.commit(lab.create("waiting"), {"a": "1\n"})
    lab.git("config", "remote.origin.uploadpack", f"echo $$ >> {lab.top}/pids; exec sleep 99 #")
    lab.start("gc.auto = true", 'gc.activity_window = "1s"', 'hooks.prepare_worktree = "true"')
    [pid] = eventually(lambda: read(lab.top / "pids").split())
    tree = lab.landed()
    eventually(lambda: not tree.exists())
    assert is_running(pid)
    lab.daemon.kill()
    eventually(lambda: not is_running(pid))
