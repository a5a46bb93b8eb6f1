"""Undo, what the trash frees and what it keeps, and the opt-in rules for work that never merges."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.lab import contents, eventually, read, write
from tests.test_guards import add_submodule, backdate

CACHE_TAG = "Signature: 8a477f597d28d172789f06886806bc55\n"


def collect(lab, tree, *entry):
    lab.start(*entry)
    assert str(tree) in [row["path"] for row in lab.gc()["collected"]], lab.ctl("why", tree).stdout
    return lab.trash()[-1]


def held(entry):
    return set(contents(entry["location"]))


def test_restore_brings_everything_back_after_git_gc(lab):
    add_submodule(lab)
    lab.publish({".gitattributes": "*.bat eol=crlf\n", "run.bat": "a\n", "deep/er/file": "1\n"})
    tree = lab.create()
    lab.commit(tree, {"abandoned": "1\n"})
    abandoned = lab.git("rev-parse", "w")
    lab.git("reset", "-q", "--hard", "main", cwd=tree)
    lab.sh("ln -s lines link; printf '#!/bin/sh' >tool; chmod +x tool", cwd=tree)
    lab.commit(tree)
    lab.squash()
    lab.sh("git push -qu origin w; git config branch.w.description 'two\nlines'; git submodule -q update --init", tree)
    write(tree / ".env", "K=only\n").chmod(0o600)
    write(tree / "node_modules/pkg/index.js")
    (tree / "lines").chmod(0o600)

    def state():
        logs = lab.sh("git reflog --date=raw w; git reflog --date=raw; git config --get-regexp ^branch.w", cwd=tree)
        return contents(tree), logs, lab.sh("git status --porcelain; git submodule status", cwd=tree)

    before = state()
    entry = collect(lab, tree, 'hooks.prepare_worktree = "mkdir -p node_modules/again"')
    assert held(entry) == {".env", "lines"}
    assert "branch.w" not in lab.git("config", "-l")
    lab.sh("git push -q origin :w; git reflog expire --expire=now --all; git gc -q --prune=now")
    lab.ctl("restore", entry["id"])
    assert state() == before
    assert lab.git("cat-file", "-t", abandoned) == "commit"
    assert (lab.prepared(tree), os.listdir(tree / "node_modules")) == ("ready", ["again"])
    assert (lab.reasons(tree), lab.trash(), lab.git("for-each-ref", "refs/crewd/trash")) == ({"pinned"}, [], "")
    lab.git("fsck")


def test_restore_refuses_harmlessly_when_the_path_or_branch_is_taken(lab):
    write((tree := lab.landed()) / "scratch/notes")
    entry = collect(lab, tree)
    for take, free in (f"mkdir {tree}", f"rmdir {tree}"), ("git branch w main", "git branch -D w"):
        lab.sh(take)
        refs = lab.git("for-each-ref")
        assert lab.ctl("restore", tree, check=False).returncode == 1
        assert (lab.git("for-each-ref"), lab.trash()) == (refs, [entry])
        lab.sh(free)
    lab.git("worktree", "add", "-q", "--detach", lab.home / "w")  # it takes the admin directory's name
    lab.ctl("restore", tree)
    assert lab.git("branch", "--show-current", cwd=tree) == "w"
    assert lab.git("branch", "--show-current", cwd=lab.home / "w") == ""
    assert "pinned" in lab.reasons(tree)


def test_what_is_freed_at_once_at_expiry_and_never(lab):
    write(lab.repo / ".git/info/exclude", "*\n")
    write(lab.repo / "vendor/node_modules/tracked.js")
    lab.git("add", "-f", "vendor")
    write(lab.repo / ".git/info/exclude", "cache/\n__pycache__/\nbuild/\n")
    lab.publish()
    tree, outside = lab.landed(), write(lab.home / "outside/file")
    at_once = ["node_modules/a/b.js", ".venv/pyvenv.cfg", ".venv/bin/python", "__pycache__/x.pyc", "cache/blob"]
    at_expiry = ["dist/app.js", "debug.log", ".env"]
    never = [
        "scratch/notes",
        ".env.local",
        "dist/.env.production",
        "dist/plan.md",
        "scratch/build/a.js",
        "scratch/run.log",
        ".venv/mine.py",
        "vendor/node_modules/mine.js",
    ]
    for name in at_once + at_expiry + never:
        write(tree / name)
    write(tree / "cache/CACHEDIR.TAG", CACHE_TAG)
    write(lab.repo / ".env")
    write(lab.repo / ".env.local", "different\n")
    (tree / "node_modules/link").symlink_to(outside.parent)
    (tree / "node_modules/a").chmod(0o555)
    lab.sh("git init -q node_modules/patched; echo x >node_modules/patched/work.log", cwd=tree)
    entry = collect(lab, tree)
    location = Path(entry["location"])

    def left():
        return {name for name in at_once + at_expiry + never if (location / name).exists()}

    assert left() == {*at_expiry, *never}
    assert "scratch/notes" in entry["holds"]["unique"]
    lab.configure('gc.keep_trash = "0s"')
    lab.ctl("reload")
    lab.gc()
    assert left() == set(never)
    assert (outside.exists(), (location / "node_modules/patched/work.log").exists()) == (True, True)
    assert "kept until emptied" in lab.ctl("trash").stdout
    lab.ctl("trash", "empty", "--yes")
    assert (location.exists(), outside.exists(), lab.git("for-each-ref", "refs/crewd/trash")) == (False, True, "")


def test_an_entry_expires_unless_it_pins_commits_that_never_landed(lab):
    plain, amended = lab.landed("plain"), lab.landed("amended")
    lab.commit(amended, {"idea": "1\n"})
    lab.git("reset", "-q", "--hard", "HEAD^", cwd=amended)
    lab.start('gc.keep_trash = "0s"')
    assert len(lab.gc()["collected"]) == 2
    assert [(entry["path"], entry["holds"]["unique_commits"]) for entry in lab.trash()] == [(str(amended), 1)]
    assert lab.ctl("restore", plain, check=False).returncode == 1


def test_what_the_preparation_left_is_nobodys_work_until_it_is_touched(lab):
    write(lab.repo / ".env", "K=1\n")
    hook = "echo PORT=$CREWD_PORT >>.env; echo generated >>lines; echo $PWD >.pnp.cjs"
    lab.start(f"hooks.prepare_worktree = '{hook}'", 'gc.keep_trash = "0s"')
    trees = {name: lab.create(name) for name in ("untouched", "env", "tracked")}
    for name, tree in trees.items():
        assert lab.prepared(tree) == "ready"
        lab.sh(f"echo 1 >{name}; git add {name}; git commit -qm work", cwd=tree)
        lab.squash(name)
    lab.sh("echo MINE=1 >>env/.env; echo mine >>tracked/lines", cwd=lab.repo / ".claude/worktrees")
    assert [row["branch"] for row in lab.gc()["kept"]] == ["tracked"]
    lab.gc()
    assert [(entry["branch"], entry["holds"]["unique"]) for entry in lab.trash()] == [("env", [".env"])]


def test_uncommitted_work_never_expires_even_when_it_is_only_a_deletion(lab):
    ((tree := lab.landed()) / "lines").unlink()
    lab.start('gc.keep_trash = "0s"')
    lab.ctl("done", tree)
    lab.gc()
    assert [(entry["uncommitted"], entry["expires_at"]) for entry in lab.trash()] == [(1, None)]
    lab.ctl("restore", tree)
    assert lab.git("status", "--porcelain", cwd=tree) == " D lines"


def test_sizes_and_the_total_freed_leave_out_what_a_package_store_shares(lab):
    write((tree := lab.landed()) / "node_modules/own", os.urandom(1_000_000))
    os.link(write(lab.home / "store", os.urandom(3_000_000)), tree / "node_modules/shared")
    lab.start()
    assert 1_000_000 < lab.json("clean", "--dry-run")["size"] < 1_200_000
    lab.gc()
    lab.trash()
    assert 1_000_000 < lab.json("status")["freed"] < 1_200_000


def test_what_a_lossy_filter_hides_from_git_is_kept(lab):
    lab.git("config", "filter.strip.clean", "grep -v output")
    lab.publish({".gitattributes": "*.nb filter=strip\n"})
    lab.commit(tree := lab.create(), {"book.nb": "code\noutput 42\n"})
    lab.squash()
    assert collect(lab, tree)["holds"]["unique"] == ["book.nb"]


def test_a_root_on_another_filesystem(lab, need):
    need(os.path.isdir("/dev/shm") and os.stat("/dev/shm").st_dev != lab.top.stat().st_dev, "a second filesystem")
    with tempfile.TemporaryDirectory(dir="/dev/shm") as root:
        write((tree := lab.landed(root=Path(root))) / "scratch/notes")
        before = contents(tree)
        assert collect(lab, tree, f'worktree_roots = ["{root}"]')["location"].startswith(root)
        assert lab.json("status")["warnings"] == []
        lab.ctl("restore", tree)
        assert contents(tree) == before
        lab.stop()


def test_mounts_are_never_crossed(lab, need):
    need(lab.run("sh", "-c", "unshare -rm true", check=False).returncode == 0, "user namespaces")
    tree, data = lab.landed(), write(lab.home / "volume/data")
    (tree / "node_modules/cache").mkdir(parents=True)
    lab.configure()
    lab.launch("unshare", "-rm", "sh", "-c", f"mount --bind {data.parent} {tree}/node_modules/cache; exec crewd")
    assert lab.reasons(tree) == {"nested"}
    script = "import sys; from crewd.files import folders; folders.delete(sys.argv[1])"
    bound = f'mount --bind {data.parent} {tree}/node_modules/cache; python -c "{script}" {tree}'
    lab.run("unshare", "-rm", "sh", "-c", bound)
    assert (data.exists(), (tree / "lines").exists()) == (True, False)


def test_an_empty_worktree_goes_only_when_asked_and_idle(lab):
    backdate(lab, old := lab.create("old"))
    lab.create("new")
    lab.start()
    assert lab.gc(ignore_activity=True)["collected"] == []
    lab.configure('gc.empty_after = "1h"')
    lab.ctl("reload")
    assert [row["path"] for row in lab.gc(ignore_activity=True)["collected"]] == [str(old)]


def test_shelving_keeps_the_branch_and_pins_its_tip_for_good(lab):
    lab.commit(tree := lab.create(), {"a": "1\n"})
    lab.commit(dirty := lab.create("dirty"), {"a": "1\n"})
    write(dirty / "wip")
    head = lab.git("rev-parse", "w")
    collect(lab, tree, 'gc.shelve_after = "0s"')
    assert (tree.exists(), dirty.exists(), lab.git("rev-parse", "w")) == (False, True, head)
    lab.ctl("trash", "empty", "--yes")
    lab.sh("git branch -f w main; git reflog expire --expire=now --all; git gc -q --prune=now")
    assert lab.git("show", f"{head}:a") == "1"


@pytest.mark.parametrize("undo", ["restore", "wait"])
def test_stripping_frees_dependencies_and_nothing_else(lab, undo):
    lab.commit(tree := lab.create(), {"a": "1\n"})
    for name in "node_modules/pkg/index.js", "scratch/notes", "web/node_modules/fork/work":
        write(tree / name)
    lab.git("init", "-q", tree / "web/node_modules/fork")
    backdate(lab, tree)
    lab.start('gc.strip_after = "1h"', 'hooks.prepare_worktree = "mkdir node_modules"')
    assert [row["done"] for row in lab.gc()["collected"]] == ["strip"]
    assert [(tree / name).exists() for name in ("node_modules", "scratch/notes", "web/node_modules/fork/work")] == [
        0,
        1,
        1,
    ]
    assert lab.gc()["collected"] == []
    eventually(lambda: not os.listdir(lab.crewd_home / "state/doomed"))
    lab.ctl(undo, tree)
    assert (lab.prepared(tree), (tree / "node_modules").exists()) == ("ready", True)


@pytest.mark.parametrize("damage", ["truncate", "delete", "delete in the repo"])
def test_the_trash_restores_after_its_records_are_damaged(lab, damage):
    write((tree := lab.landed()) / "scratch/notes", "plan\n")
    before = contents(tree)
    collect(lab, tree)
    lab.stop()
    for file in (lab.crewd_home / "state").rglob("*.json") if damage != "delete in the repo" else ():
        file.unlink() if damage == "delete" else file.write_bytes(file.read_bytes()[:40])
    if damage == "delete in the repo":
        shutil.rmtree(lab.repo / ".git/crewd-trash")
    lab.launch()
    lab.ctl("restore", tree)
    assert (contents(tree), lab.git("status", "--porcelain", cwd=tree)) == (before, "")


def test_the_trash_follows_a_repo_that_moves_and_outlives_one_that_is_deleted(lab):
    for name in "one", "two":
        write(lab.landed(name) / "scratch/notes", name)
    collect(lab, lab.repo / ".claude/worktrees/one")
    lab.repo = lab.repo.rename(lab.home / "moved")
    assert any("does not exist" in warning for warning in lab.json("status", "--refresh")["warnings"])
    lab.ctl("add", lab.repo, "--runner", "none")
    lab.ctl("restore", lab.repo / ".claude/worktrees/one")
    assert lab.git("branch", "--show-current", cwd=lab.repo / ".claude/worktrees/one") == "one"
    shutil.rmtree(lab.repo)
    [entry] = lab.trash()
    assert entry["location"] in lab.ctl("restore", entry["id"], check=False).stderr
    assert read(Path(entry["location"], "scratch/notes")) == "two"
    lab.ctl("trash", "empty", "--yes")
    assert not os.path.exists(entry["location"])


def test_a_git_command_that_is_part_way_through_the_registry_survives_a_removal(lab):
    lab.landed()
    admin = lab.repo / ".git/worktrees/w"
    lab.configure()
    lingering = "import crewd.collect.stand_in as s, crewd.daemon.main as m; s.NEEDED_FOR = 2; m.main()"
    lab.launch(sys.executable, "-c", lingering)
    sweep = lab.spawn("crewctl", "force-gc", stdout=subprocess.DEVNULL)
    eventually(lambda: not (admin / "gitdir").exists())
    assert read(admin / "commondir") == "../..\n"  # what git reads next
    assert str(lab.repo / ".claude") not in lab.git("worktree", "list")
    assert (sweep.wait(), admin.exists(), lab.git("worktree", "prune", "-nv")) == (0, False, "")
