"""The trash outlives what people do to a repo, does the repo no harm, and says so when something is gone."""

import json
import os
import shutil
from pathlib import Path

import pytest

from crewd.files import paths
from tests.lab import contents, eventually, read, write
from tests.test_trash import collect

PRUNE = "git reflog expire --expire=now --all; git gc -q --prune=now"
REWRITE = f"""git checkout -q --orphan new; git rm -qf lines; git commit -qm new; git branch -M main
git push -qf origin main; git for-each-ref --format='delete %(refname)' refs/crewd | git update-ref --stdin; {PRUNE}"""


def pool_bytes(lab):
    """What only the pool keeps."""
    files = [path.stat() for path in lab.crewd_home.glob("state/trash/pool-*/objects/*/*")]
    return sum(file.st_size for file in files if file.st_nlink == 1)


@pytest.mark.parametrize("fresh_clone", [False, True])
def test_a_rewritten_history(lab, fresh_clone):
    write((tree := lab.landed()) / "scratch/notes")
    before, log = contents(tree), lab.git("log", "w")
    collect(lab, tree, "gc.fetch = false")
    lab.sh(REWRITE)
    if fresh_clone:
        shutil.rmtree(lab.repo)
        lab.git("clone", "-q", "--no-local", lab.origin, lab.repo, cwd=lab.top)
    for _ in range(2):  # each drops the pool's links to what gc has deleted
        lab.gc()
        lab.commit(lab.repo, {"more": os.urandom(8)})
        lab.sh(PRUNE)
    lab.ctl("restore", tree)
    assert (contents(tree), lab.git("log", "w"), lab.git("fsck", "--no-dangling")) == (before, log, "")
    assert not list(lab.crewd_home.glob("state/trash/*"))


def test_the_pool_takes_no_space_once_git_has_repacked(lab):
    lab.publish({"large": os.urandom(300_000)})
    entry = collect(lab, lab.landed())
    assert entry["holds"]["size"] < 150_000 and pool_bytes(lab) == 0
    lab.sh(PRUNE)
    assert pool_bytes(lab) > 300_000
    lab.gc()
    assert pool_bytes(lab) == 0


def test_a_restore_that_cannot_be_whole_says_what_is_missing(lab):
    for name in "one", "two":
        write(lab.landed(name) / "scratch/notes")
    one, two = (lab.repo / ".claude/worktrees" / name for name in ("one", "two"))
    collect(lab, one, "gc.fetch = false")
    places = {entry["path"]: entry["location"] for entry in lab.trash()}
    shutil.rmtree(places[str(one)])
    partial = lab.ctl("restore", one, check=False)
    assert partial.returncode == 1 and "which has been deleted" in " ".join((partial.stdout + partial.stderr).split())
    assert lab.git("status", "--porcelain", cwd=one) == ""
    lab.sh(f"git worktree remove {one}; git branch -qD one; rm -r {lab.crewd_home}/state/trash/pool-*; {REWRITE}")
    refused = lab.ctl("restore", two, check=False)
    assert refused.returncode == 1 and places[str(two)] in refused.stderr
    assert (two.exists(), read(Path(places[str(two)], "scratch/notes"))) == (False, "x\n")


def test_a_restore_names_what_was_deleted_from_the_trash(lab):
    write((tree := lab.landed()) / "scratch/notes")
    Path(collect(lab, tree)["location"], "scratch/notes").unlink()
    [missing] = lab.call("restore", path=tree)["result"]["missing"]
    assert missing.endswith("scratch/notes")


def test_git_clean_spares_a_trash_that_cannot_be_in_the_state_directory(lab, need):
    need(lab.run("sh", "-c", "unshare -rm true", check=False).returncode == 0, "user namespaces")
    write((tree := lab.landed()) / "scratch/notes")
    before = contents(tree)
    lab.configure()
    (state := lab.crewd_home / "state").mkdir()
    lab.launch("unshare", "-rm", "sh", "-c", f"mount --bind {state} {state}; exec crewd")
    lab.gc()
    assert lab.trash()[0]["location"].startswith(f"{lab.repo.parent}/.crewd-storage/")
    lab.git("clean", "-qxffd")
    lab.ctl("restore", tree)
    assert contents(tree) == before


def test_lfs_history_outlives_git_lfs_prune(lab, need):
    need(shutil.which("git-lfs"), "git-lfs")
    lab.sh(f"git remote set-url origin file://{lab.origin}; git lfs install --local; git lfs track '*.bin'")
    lab.publish()
    tree = lab.create()
    for version in "12":
        lab.commit(tree, {"model.bin": version})
    lab.squash()
    assert os.listdir(collect(lab, tree)["location"]) == [".git"]
    lab.git("lfs", "prune")
    lab.ctl("restore", tree)
    lab.git("checkout", "-q", "HEAD^", cwd=tree)
    assert read(tree / "model.bin") == "1"


HISTORIES = {
    "amended": ("echo helo >$N; git add .; git commit -qm a; echo hello >$N; git commit -qa --amend -m a", 0),
    "rebased": (
        "for n in 1 2; do echo $n >$N; git add .; git commit -qm $n; done; echo x >typo; git add .; git commit -qm 3;"
        "git rm -q typo; git commit -qm 4; GIT_SEQUENCE_EDITOR='sed -i 3,4s/pick/fixup/' git rebase -qi main",
        0,
    ),
    "dropped-by-a-rebase": (
        "for n in 1 2; do echo $n >$N$n; git add .; git commit -qm $n; done;"
        "GIT_SEQUENCE_EDITOR='sed -i 1d' git rebase -qi main",
        2,
    ),
    "reset-away": ("for n in 1 2 3; do echo $n >$N$n; git add .; git commit -qm $n; done; git reset -q --hard @~2", 2),
    "on-another-branch": (
        "for n in 1 2; do echo $n >$N$n; git add .; git commit -qm $n; done; git branch idea; git reset -q --hard @~",
        0,
    ),
}


def test_which_commits_are_unique_is_known_at_once_and_decides_expiry(lab):
    for name, (script, _) in HISTORIES.items():
        lab.sh(f"N={name}; {script}", cwd=lab.create(name))
        lab.squash(name)
    lab.commit(detached := lab.create("detached"), {"only": "here"})
    lab.sh("git switch -q --detach; git branch -qD detached", cwd=detached)
    lab.commit(kept := lab.create("kept"), {"on": "a branch"})
    expected = {name: count for name, (_, count) in HISTORIES.items()} | {"detached": 1, "kept": 0}
    visible = lab.git("rev-list", "main", "idea", "kept").split()

    def counts():
        return {Path(entry["path"]).name: entry["unique_commits"] for entry in lab.trash()}

    lab.start()
    lab.gc()
    lab.ctl("done", detached, kept)
    assert counts() == expected
    assert [entry["branch"] for entry in lab.trash() if entry["branch_kept"]] == ["on-another-branch", "kept"]
    assert set(lab.git("rev-list", "--all").split()) == set(visible)  # and so all that `push --mirror` publishes
    lab.sh(f"git branch -m kept away; {PRUNE}")
    assert counts()["kept"] == 1
    lab.configure('gc.keep_trash = "0s"')
    lab.ctl("reload")
    lab.gc()
    assert counts() == {name: count for name, count in expected.items() if count}


def test_expiry_asks_again_whether_the_work_is_on_the_base(lab):
    old = lab.git("rev-parse", "main")
    collect(lab, tree := lab.landed())
    lab.sh(f"git reset -q --hard {old}; git push -qf origin main; {PRUNE}")
    lab.configure('gc.keep_trash = "0s"')
    lab.ctl("reload")
    lab.gc()
    assert [entry["unique_commits"] for entry in lab.trash()] == [2]
    lab.ctl("restore", tree)
    assert read(tree / "w.txt") == "1\n2\n"


def trash_as_the_first_release_did(lab, tree, id):
    """Version 1: refs for the commits, tracked files freed with no ledger, and a manifest in two places."""
    head, admin = lab.git("rev-parse", "HEAD", cwd=tree), lab.repo / ".git/crewd-trash" / id
    rows = lab.git("log", "-g", "--format=%H %gs", tree.name).splitlines()
    who = {"date": "1799066887 +0000", "name": "Dev", "email": "dev@example.invalid"}
    log = [{"commit": row[:40], **who, "message": row[41:]} for row in rows]
    pins = lab.git("merge-base", "--independent", *(line["commit"] for line in log)).split()
    for number, pin in enumerate(pins):
        lab.git("update-ref", f"refs/crewd/trash/{id}/{number}", pin)
    for name in lab.git("ls-files", cwd=tree).splitlines():
        (tree / name).unlink()
    manifest = {
        "version": 1,
        "id": id,
        "stage": "slim",
        "action": "collect",
        "removed_at": 4e9,
        "path": str(tree),
        "repo": {"path": str(lab.repo), "common": f"{lab.repo}/.git"},
        "worktree_id": "0132562fdb4b",
        "admin_name": tree.name,
        "tree": f"{lab.crewd_home}/state/trash/{id}",
        "head": head,
        "branch": {"name": tree.name, "head": head, "log": log, "config": []},
        "pins": pins,
        "submodules": {},
        "released": "",
        "port": 0,
        "holdings": {"size": 1, "unique": [], "unique_files": 1, "expiring_files": 0, "unique_commits": 0},
    }
    for file in f"{manifest['tree']}.json", f"{admin}.json":
        write(Path(file), json.dumps(manifest))
    tree.rename(manifest["tree"])
    (lab.repo / ".git/worktrees" / tree.name).rename(admin)
    lab.git("update-ref", "-d", f"refs/heads/{tree.name}")


def test_the_first_releases_trash_records_and_pins_open_whole(lab):
    write(lab.repo / "rot.sh", "#!/bin/sh\ntr a-z n-za-m\n").chmod(0o755)
    lab.sh("for step in clean smudge; do git config filter.rot.$step ./rot.sh; done; git config filter.rot.required 1")
    lab.publish({".gitattributes": "*.sec filter=rot\n"})
    pinned, tree = lab.landed("pinned"), lab.create()
    lab.commit(tree, {"a.sec": "hello\n"})
    lab.squash()
    lab.commit(tree, {"idea": "1\n"})
    idea = lab.git("rev-parse", "w")
    lab.git("reset", "-q", "--hard", "HEAD^", cwd=tree)
    write(tree / "scratch/notes")
    before = contents(tree)
    trash_as_the_first_release_did(lab, tree, "3857b6ba")
    id = paths.digest(f"pinned {(lab.repo / '.git/worktrees/pinned/commondir').stat().st_mtime_ns}")
    record = {"path": str(pinned), "branch": "pinned", "state": "ready", "port": 20100, "managed": True}
    records = {"worktrees": {id: record | {"announced": True, "merged": True}}, "outbox": [], "base": [], "tasks": {}}
    write(lab.crewd_home / f"state/repos/{paths.slug(str(lab.repo))}.json", json.dumps({"version": 1, **records}))
    write(lab.crewd_home / "state/holds" / id, "")

    lab.start()
    row = lab.status(pinned)
    assert (row["prepare"]["state"], row["port"], lab.reasons(pinned)) == ("ready", 20100, {"pinned"})
    eventually(lambda: lab.trash()[0]["holds"]["unique"] == ["scratch/notes"])
    assert (lab.trash()[0]["unique_commits"], lab.git("for-each-ref", "refs/crewd/trash")) == (1, "")
    lab.sh(PRUNE)
    lab.ctl("restore", tree)
    assert (contents(tree), lab.git("show", f"{idea}:idea")) == (before, "1")
