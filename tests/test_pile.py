"""`done`, `clean` and the trash, as the user meets them."""

import json
import os
import re

from tests.lab import contents, is_running, write
from tests.terminal import Terminal
from tests.test_guards import backdate

DAY = 86400


def make(lab, kind, name, root=None):
    if kind == "merged":
        return lab.landed(name, root=root)
    tree = lab.create(name, root=root)
    if kind != "empty":
        lab.commit(tree, {f"{name}.txt": "1\n"})
    if kind == "pushed":
        lab.git("push", "-q", "origin", name)
    if kind == "uncommitted":
        lab.sh("echo staged >>lines; git add lines; echo unstaged >>lines; echo plan >PLAN.md; rm *.txt", cwd=tree)
    return tree


def state(lab, tree):
    return contents(tree), lab.sh("git rev-parse HEAD; git status --porcelain --branch; git diff --cached", cwd=tree)


def test_one_clean_clears_a_pile_of_60_and_each_comes_back_byte_for_byte(lab):
    kinds = ["merged", "empty", "pushed", "unpushed", "uncommitted"] * 12
    pile = {
        make(lab, kind, f"{kind}-{n}", lab.home / "away" if n % 7 == 0 else None): kind for n, kind in enumerate(kinds)
    }
    for tree in pile:
        write(tree / "scratch/notes", os.urandom(20))
        write(tree / "node_modules/pkg/index.js", os.urandom(50_000))
    before = {tree: state(lab, tree) for tree in pile}
    for tree in pile:
        backdate(lab, tree, 20 * DAY)
    fresh = make(lab, "unpushed", "fresh")
    lab.start()

    plan = lab.json("clean", "--dry-run")
    assert {row["path"]: row["group"] for row in plan["worktrees"]} == {str(tree): kind for tree, kind in pile.items()}
    assert plan["size"] == sum(row["size"] for row in plan["worktrees"]) > 60 * 50_000
    refused = lab.ctl("clean", check=False)
    assert refused.returncode == 2 and "--yes" in refused.stderr and all(tree.exists() for tree in pile)
    assert re.search(r"Staying, used in the last 14d: 1 worktree.*\n.*\n.*/fresh\n", refused.stdout)

    said = lab.ctl("clean", "--yes").stdout
    assert "Cleared 60 worktrees" in said and "crewctl restore" in said
    assert fresh.exists() and not any(tree.exists() for tree in pile)
    kept_branches = {tree.name for tree, kind in pile.items() if kind in ("pushed", "unpushed", "uncommitted")}
    assert set(lab.git("branch", "--format=%(refname:short)").split()) == {"main", "fresh", *kept_branches}

    lab.trash()
    lab.sh("git reflog expire --expire=now --all; git gc -q --prune=now")
    lab.ctl("restore", *pile)
    assert {tree: state(lab, tree) for tree in pile} == before


def test_clean_asks_and_spares_what_was_used_while_it_asked(lab):
    small, large, touched = (make(lab, "unpushed", name) for name in ("small", "large", "touched"))
    write(large / "scratch/blob", os.urandom(200_000))
    for tree in small, large, touched:
        backdate(lab, tree, 20 * DAY)
    lab.start()
    with Terminal(lab, "clean") as terminal:
        shown = terminal.until("[y/N]")
        terminal.type("\n")
        assert terminal.exit_code() == 1 and small.exists()
    assert shown.index("/large") < shown.index("/small") and max(map(len, shown.splitlines())) <= 80
    with Terminal(lab, "clean") as terminal:
        terminal.until("[y/N]")
        write(touched / "idea")
        terminal.type("y\n")
        shown = terminal.until("To undo")
        assert terminal.exit_code() == 1
    assert "3/3" in shown and "Kept ~/dev/repo/.claude/worktrees/touched" in shown
    assert (small.exists(), large.exists(), touched.exists()) == (False, False, True)
    lab.sh(re.search("`(crewctl restore .*)`", shown)[1])
    assert small.exists() and large.exists()


def test_clean_refuses_an_age_without_a_unit(lab):
    refused = lab.ctl("clean", "--older-than", "30", "--yes", check=False)
    assert refused.returncode == 2 and '"7d"' in refused.stderr


def test_done_works_from_inside_a_pipeline_and_its_undo_does_too(lab):
    tree = make(lab, "uncommitted", "w")
    before = state(lab, tree)
    (tree / "deep").mkdir()
    lab.start()
    assert lab.ctl("done", check=False).returncode == 1 and tree.exists()  # the main checkout stands for no worktree
    pipe = " | cat | cat" if os.path.isdir("/proc") else ""
    said = lab.sh(f"crewctl done{pipe}; :", cwd=tree / "deep")
    assert not tree.exists() and "the branch w stays" in said and "cd ~/dev/repo" in said, said
    listed = lab.ctl("trash").stdout
    assert "the branch w is kept" in listed and "3 uncommitted files" in listed and "nothing unique" not in listed
    (gone := lab.home / "gone").mkdir()
    lab.sh(f"rmdir {gone}; {re.search('`(crewctl restore .*?)`', said)[1]}", cwd=gone)
    assert state(lab, tree) == before


def test_done_names_a_process_and_its_advice_stops_it(lab):
    tree = lab.landed()
    server = lab.spawn("sleep", "300", cwd=tree)
    lab.start()
    refused = lab.ctl("done", "w", check=False)
    assert refused.returncode == 1 and "sleep" in refused.stdout and is_running(server.pid)
    said = lab.sh(re.search("`(crewctl done --stop .*)`", refused.stdout)[1])
    assert f"Stopped sleep (pid {server.pid})" in said and not tree.exists()


def test_done_never_takes_the_current_worktree_for_another_name(lab):
    here, docs = lab.create("here"), lab.create("docs")
    write(here / "docs/index.md")
    lab.start()
    for slip in "dcos", "":
        assert lab.ctl("done", slip, cwd=here, check=False).returncode != 0
    lab.ctl("done", "docs", cwd=here)
    assert here.exists() and not docs.exists()


def test_an_id_restores_its_own_entry_among_several_from_one_path(lab):
    lab.start()
    ids = []
    for content in "first", "second":
        write(lab.create() / "notes", content)
        ids.append(lab.json("done", "w")["collected"][0]["trash"])
        lab.git("branch", "-D", "w", check=False)
    restored = lab.ctl("restore", "no-such", ids[0], "--json", check=False)
    assert restored.returncode == 1 and "no-such" in restored.stderr
    assert (lab.repo / json.loads(restored.stdout)["path"] / "notes").read_text() == "first"


def test_the_trash_is_emptied_only_when_asked(lab):
    tree = lab.landed()
    write(tree / "scratch/notes")
    lab.start()
    lab.gc()
    for words in ["trash", "empty"], ["trash", "empty", "--json"]:
        assert lab.ctl(*words, stdin="y\n", check=False).returncode == 2
    assert len(lab.trash()) == 1
    with Terminal(lab, "trash", "empty", "w") as terminal:
        assert "scratch/notes" in terminal.until("[y/N]")
        terminal.type("y\n")
        assert terminal.exit_code() == 0
    assert lab.trash() == []
