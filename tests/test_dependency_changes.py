"""What someone changed in a dependency folder is spared, and the rest is freed."""

import os
from pathlib import Path

import pytest

from crewd.collect import dependency_changes, scan
from crewd.collect.receipt import Run
from crewd.collect.scan import Row
from crewd.collect.spared import Spared
from tests.lab import eventually, read, write
from tests.test_trash import collect

INSTALL = {"a/package.json": 100, "a/index.js": 101, "@s/b/index.js": 102, ".package-lock.json": 103}


def changes(files, runs=(), folders=None):
    """A time is one number, or those of modification and change. A folder changes with its newest file."""
    times = {path: at if isinstance(at, tuple) else (at, at) for path, at in files.items()}
    homes = {}
    for path, (modified, _) in times.items():
        while path:
            path = os.path.dirname(path)
            homes[path] = (max(modified, homes.get(path, (0,))[0]),) * 2
    rows = [Row(path, "d", *at, 0, 0, 1, 0) for path, at in sorted((homes | (folders or {})).items())]
    rows += [Row(path, "f", *at, 0, 0, 1, 0) for path, at in times.items()]
    return dependency_changes.find("/absent", "node_modules", rows, list(runs), Spared())


def test_changes_are_told_from_installs_by_their_times():
    assert changes(INSTALL) == set()
    assert changes(INSTALL | {"a/index.js": 103.5, "mine/x": 500}) == {"a/index.js", "mine/x"}
    second_install = {"c/index.js": 900, ".package-lock.json": 901}
    assert changes(INSTALL | {"a/index.js": 500} | second_install) == {"a/index.js"}
    assert changes(INSTALL | {".cache/x": 500, ".vite/deps/y": 500}) == set()
    from_a_backup = {"a/x": (100, 900), "a/y": (500, 900), "b/x": (300, 900)}
    assert changes(from_a_backup, folders={"a": (100, 900), "b": (300, 900)}) == {"a/y"}
    linked_again_elsewhere = {"a/index.js": (101, 500)}
    assert changes(INSTALL | linked_again_elsewhere) == set()
    assert changes(INSTALL | {"a/copied.js": (5, 500)}, folders={"a": (500, 500)}) == {"a/copied.js"}
    assert changes(INSTALL | {"moved/x": 5}, folders={"moved": (5, 500)}) == {"moved/x"}


def test_what_a_hook_wrote_is_installed_however_long_it_took():
    run = Run(90 * 10**9, 400 * 10**9, True, [], [], {})
    built = INSTALL | {"a/build/addon.node": 300}
    assert (changes(built), changes(built, [run])) == ({"a/build/addon.node"}, set())
    assert changes({"a/x": 100, "a/y": 400.5}, [run]) == {"a/y"}


def test_both_ways_of_scanning_agree(tmp_path):
    os.link(write(tmp_path / "a b/\udcff\n"), tmp_path / "twin")
    (tmp_path / "link").symlink_to("a b")

    def key(rows):
        return sorted((row.path, row.kind, round(row.changed, 3), row.size, row.links, row.inode) for row in rows)

    assert key(next(scan.scan([str(tmp_path)]))) == key(scan.by_walking(str(tmp_path)))


INSTALLER = """rm -rf node_modules .venv; mkdir -p node_modules/pkg .venv/bin .venv/lib/site-packages/p-1.dist-info
echo original >node_modules/pkg/index.js; echo other >node_modules/pkg/other.js; touch node_modules/.package-lock.json
cd .venv; touch pyvenv.cfg bin/activate lib/site-packages/p.py lib/site-packages/q.py
printf 'p.py,,0\\nq.py,,0\\np-1.dist-info/RECORD,,\\n' >lib/site-packages/p-1.dist-info/RECORD"""
CHANGED = ["node_modules/pkg/index.js", ".venv/bin/migrate.sh", ".venv/lib/site-packages/p.py"]


def in_folders(top):
    found = (path for name in ("node_modules", ".venv") for path in top.glob(f"{name}/**/*") if path.is_file())
    return sorted(str(path.relative_to(top)) for path in found)


@pytest.mark.parametrize("installed_by", ["the hook", "hand"])
@pytest.mark.parametrize("how", ["done", "strip"])
def test_changes_outlive_the_folder_and_come_back_over_the_next_install(lab, how, installed_by):
    settings = [f"hooks.prepare_worktree = 'sh {write(lab.top / 'install', INSTALLER)}'", 'gc.strip_after = "0s"']
    if installed_by == "hand":
        lab.sh(INSTALLER, cwd=(tree := lab.create()))
    lab.start(*settings)
    if installed_by == "the hook":
        assert lab.prepared(tree := lab.create()) == "ready"
    for name in *CHANGED, "node_modules/.cache/x", "PLAN.md":
        write(tree / name, "mine\n")
    for _ in range(2):
        if how == "done":
            lab.ctl("done", tree)
            assert in_folders(Path(lab.trash()[0]["location"])) == sorted(CHANGED)
            lab.ctl("restore", tree)
        else:
            assert [row["done"] for row in lab.gc()["collected"]] == ["strip"]
            assert in_folders(tree) == sorted(CHANGED)
        assert lab.prepared(tree) == "ready"
        assert [read(tree / name) for name in (*CHANGED, "PLAN.md")] == ["mine\n"] * 4
        assert read(tree / "node_modules/pkg/other.js") == "other\n"
        lab.ctl("unpin", tree)


def test_a_change_expires_with_the_trash_and_a_restore_then_says_so(lab):
    lab.sh(INSTALLER, cwd=(tree := lab.landed()))
    write(tree / "scratch/notes")
    write(tree / ".venv/bin/migrate.sh")
    collect(lab, tree, 'gc.keep_trash = "0s"')
    eventually(lambda: lab.gc() and lab.trash()[0]["expires_at"] is None)
    assert ".venv/bin/migrate.sh" in lab.call("restore", path=tree)["result"]["missing"][0]
