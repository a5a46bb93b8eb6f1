"""A removal harms nothing else: stacked branches, other checkouts, and what links into it."""

import shutil
import sys

import pytest

from tests.lab import write
from tests.test_guards import INTRUDER


def branches(lab):
    return set(lab.git("branch", "--format=%(refname:short)").split())


@pytest.mark.parametrize("then", ["restacked", "merged"])
def test_a_merged_branch_waits_for_the_work_stacked_on_it(lab, then):
    parent = lab.landed()
    lab.commit(child := lab.create("child", "w^"), {"child": "1\n"})
    lab.landed("alone")
    lab.start()
    assert len(lab.gc()["collected"]) == 2
    assert (parent.exists(), branches(lab)) == (False, {"main", "w", "child"})
    assert [entry["branch"] for entry in lab.trash() if entry["branch_kept"]] == ["w"]
    lab.ctl("trash", "empty", "--yes")
    lab.gc()
    assert "w" in branches(lab)
    lab.git("rebase", "-q", "--onto", "main", "w", cwd=child)
    if then == "merged":
        lab.squash("child")
    lab.gc()
    assert branches(lab) == ({"main"} if then == "merged" else {"main", "child"})


def test_a_checkout_that_moves_to_the_branch_during_its_removal_keeps_it(lab):
    tree, head = lab.landed(), lab.git("rev-parse", "w")
    lab.configure()
    lab.launch(sys.executable, "-c", INTRUDER, tree, f"git -C {lab.repo} switch -q --ignore-other-worktrees w")
    assert len(lab.gc()["collected"]) == 1
    assert lab.git("rev-parse", "HEAD") == head


LINKS = {
    "hook": ("ln -s $W/lines .git/hooks/pre-commit", ".git/hooks/pre-commit"),
    "script": ('echo "PYTHON=$W/.venv/bin/python" >.git/hooks/pre-push', ".git/hooks/pre-push"),
    "package": ("mkdir -p node_modules/@s; ln -s $W node_modules/@s/p", "node_modules/@s/p"),
    "folder": ("ln -s $W/node_modules web/node_modules", "web/node_modules"),
    "editable": (
        "S=.venv/lib/python3/site-packages; mkdir -p $S; touch .venv/pyvenv.cfg; echo $W/src >$S/p.pth",
        ".venv/lib/python3/site-packages/p.pth",
    ),
}


def test_a_link_into_a_worktree_keeps_it_and_is_named(lab):
    lab.publish({"web/package.json": "{}"})
    trees = {name: lab.landed(name) for name in LINKS}
    for name, (script, _) in LINKS.items():
        lab.sh(f"W={trees[name]}; {script}")
    lab.start()
    said = {row["branch"]: row["gc"]["reasons"] for row in lab.gc()["kept"]}
    assert said == {
        name: [{"code": "linked", "detail": f"{lab.repo}/{link} points into it"}] for name, (_, link) in LINKS.items()
    }
    for _, link in LINKS.values():
        (lab.repo / link).unlink()
    assert len(lab.gc()["collected"]) == len(LINKS)


def test_the_advice_for_a_broken_worktree_works_from_anywhere(lab):
    missing, unlinked, forgotten = (lab.landed(name) for name in ("missing", "unlinked", "forgotten"))
    lab.git("worktree", "lock", missing)
    shutil.rmtree(missing)
    shutil.rmtree(lab.repo / ".git/worktrees/forgotten")
    write(unlinked / ".git", "gitdir: /nowhere\n")
    lab.start()
    result = lab.gc()
    assert any(str(forgotten) in warning for warning in result["warnings"])
    for row in result["kept"]:
        lab.run("sh", "-c", row["gc"]["reasons"][0]["detail"].split("`")[1], cwd=lab.top, check=False)
    assert [row["path"] for row in lab.gc()["collected"]] == [str(unlinked)]
    lab.git("branch", "-qD", "missing")
