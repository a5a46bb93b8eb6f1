"""What spares a sweep some work must never hide a change, and its own looking must not count as one."""

import os
import time

import pytest

from crewd.collect import presence, scan, untouched
from crewd.git import index
from tests.lab import eventually, write


@pytest.mark.parametrize(
    "change",
    [
        "git update-index --assume-unchanged lines",
        "git update-index --skip-worktree lines",
        "git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),module",
        "git update-index --assume-unchanged lines; git update-index --split-index",
        "git update-index --assume-unchanged lines; git update-index --index-version 4",
    ],
)
def test_an_index_is_plain_only_without_flags_and_submodules(lab, change):
    lab.commit(lab.repo, {"n" * length: "x" for length in range(1, 18)})
    assert index.is_plain(lab.repo / ".git")
    lab.sh(change)
    assert not index.is_plain(lab.repo / ".git")


def test_the_index_of_a_sha256_repo_is_left_to_git(make_lab):
    assert not index.is_plain(make_lab("--object-format=sha256").repo / ".git")


@pytest.mark.skipif(not scan.gnu_find(), reason="only GNU find is used for this")
def test_any_change_outside_the_caches_counts_as_a_touch(tmp_path):
    changes = {
        "nothing": lambda tree: None,
        "caches": lambda tree: [write(tree / cache / "new") for cache in ("node_modules", ".venv/lib", "target")],
        "edit with its time put back": lambda tree: os.utime(write(tree / "src/a", "y"), (1, 1)),
        "deletion": lambda tree: (tree / "src/a").unlink(),
        "mode": lambda tree: (tree / "src/a").chmod(0o700),
        "beside a virtualenv": lambda tree: write(tree / ".venv/mine.py", "y"),
        "admin": lambda tree: write(tree.with_suffix(".admin") / "index", "y"),
    }
    trees = {name: tmp_path / "[a*]" / name for name in changes}
    for tree in trees.values():
        for file in "src/a", "node_modules/a", ".venv/pyvenv.cfg", ".venv/mine.py", ".venv/lib/a", "target/a":
            write(tree / file)
        last = write(tree.with_suffix(".admin") / "index")
    eventually(lambda: time.time() > last.stat().st_ctime + 0.05)
    caches = ("node_modules", ".venv", "target")
    surveyed = [untouched.Surveyed(str(tree), f"{tree}.admin", caches, time.time()) for tree in trees.values()]
    for name, change in changes.items():
        change(trees[name])
    assert untouched.among(surveyed, 2) == {str(trees["nothing"]), str(trees["caches"])}


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_that_has_yet_to_start_its_program_is_no_occupant(lab, monkeypatch):
    monkeypatch.setenv("HOME", str(lab.home))
    tree, (ended, end) = lab.create(), os.pipe()
    with open(tree / "lines"):
        if (child := os.fork()) == 0:
            os.close(end)
            os._exit(len(os.read(ended, 1)))
    try:
        assert presence.occupants([str(tree)]) == {}
        lab.spawn("sleep", 99, cwd=tree)
        assert list(presence.occupants([str(tree)])) == [str(tree)]
    finally:
        os.close(end)
        os.close(ended)
        os.waitpid(child, 0)


def test_a_file_that_the_users_own_rules_stop_ignoring_counts_as_work(lab):
    rules = write(lab.home / "ignore", "notes.txt\n")
    lab.git("config", "--global", "core.excludesFile", str(rules))
    tree = lab.create()
    write(tree / "notes.txt")
    lab.start()
    lab.prepared(tree)
    assert "dirty" not in lab.reasons(tree)
    lab.git("config", "--global", "--unset", "core.excludesFile")
    assert "dirty" in lab.reasons(tree)
