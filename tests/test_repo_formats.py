"""The whole job, restore included, in each kind of repo."""

import shutil

import pytest

from tests.lab import contents, eventually, write


def collects_and_restores(lab, tree, *entry):
    write(tree / "scratch/notes")
    files, log = contents(tree), lab.git("reflog", "--format=%H %gs", "w")
    lab.start(*entry)
    assert [row["path"] for row in lab.gc()["collected"]] == [str(tree)], lab.ctl("why", tree).stdout
    assert lab.trash()[0]["holds"]["unique"] == ["scratch/notes"]
    lab.git("gc", "-q", "--prune=now")
    lab.ctl("restore", tree)
    assert contents(tree) == files
    assert lab.git("status", "--porcelain", cwd=tree) == ""
    assert lab.git("reflog", "--format=%H %gs", "w").startswith(log)
    lab.git("fsck")


@pytest.mark.parametrize("option", ["--object-format=sha256", "--ref-format=reftable"])
def test_formats_that_libgit2_cannot_read(lab, make_lab, need, option):
    need(lab.run("git", "init", option, lab.top / "probe", check=False).returncode == 0, f"a git with {option}")
    lab = make_lab(option)
    lab.start('gc.interval = "1h"', 'hooks.prepare_worktree = "true"')
    tree, fresh, detached = lab.create(), lab.create("fresh"), lab.create("detached")
    assert lab.prepared(tree) == "ready"
    lab.git("switch", "-q", "--detach", cwd=detached)
    lab.commit(detached, {"d": "1\n"})
    lab.commit(tree, {"lines": (tree / "lines").read_text().replace("\n3\n", "\nthree\n")})
    lab.publish({"lines": (lab.repo / "lines").read_text().replace("\n20\n", "\ntwenty\n")})
    assert [lab.status(each)["merge"]["state"] for each in (tree, fresh, detached)] == ["unmerged", "empty", "unmerged"]
    lab.squash()
    eventually(lambda: lab.status(tree, refresh=False)["merge"]["state"] == "merged")
    lab.stop()
    collects_and_restores(lab, tree)


def reclone(lab, *options):
    """Replace the repo with a clone, and land a branch on the remote beside edits that the clone has not seen."""
    lab.publish({"gone": "1\n"})
    lab.git("config", "uploadpack.allowFilter", "true", cwd=lab.origin)
    shutil.rmtree(lab.repo)
    lab.git("clone", "-q", *options, f"file://{lab.origin}", lab.repo)
    tree = lab.create(root=lab.home / "trees")
    lab.commit(tree, {"lines": (tree / "lines").read_text().replace("\n3\n", "\nthree\n"), "gone": None})
    lab.commit(tree, {"a": "1\n"})
    lab.git("push", "-q", "origin", "w")
    lab.elsewhere("echo 31 >>lines; git commit -qam z; git merge -q --squash origin/w; git commit -qm s; git push -q")
    return tree


@pytest.mark.parametrize("option", ["--bare", "--depth=1", "--filter=blob:none", "--filter=tree:0"])
def test_clones_that_lack_something(lab, option):
    collects_and_restores(lab, reclone(lab, option), 'worktree_roots = ["~/trees"]')


def test_a_shallow_fetch_that_cuts_the_base_off(lab):
    tree = reclone(lab, "--depth=1")
    lab.git("fetch", "-q", "--depth=1")
    lab.git("reset", "-q", "--hard", "origin/main")
    collects_and_restores(lab, tree, 'worktree_roots = ["~/trees"]')


def test_a_sparse_checkout(lab):
    lab.publish({"one/f": "1\n", "two/f": "2\n"})
    tree = lab.landed()
    lab.git("sparse-checkout", "set", "--cone", "--sparse-index", "one", cwd=tree)
    collects_and_restores(lab, tree)


@pytest.mark.parametrize("remote", ["remove origin", "set-url origin /nowhere"])
def test_no_remote_or_an_unreachable_one(make_lab, remote):
    lab = make_lab(branch="production-line")
    tree = lab.landed()
    lab.commit(lab.create("waiting"), {"b": "1\n"})
    lab.git("remote", *remote.split())
    collects_and_restores(lab, tree)


def test_the_remote_is_asked_for_its_default_branch(make_lab):
    lab = make_lab(branch="production-line")
    tree = reclone(lab)
    lab.git("remote", "set-head", "origin", "--delete")
    lab.git("switch", "-qc", "side")
    collects_and_restores(lab, tree, 'worktree_roots = ["~/trees"]')


def test_a_fork_merges_into_upstream(lab):
    tree = reclone(lab)
    lab.git("clone", "-q", "--bare", lab.repo, lab.top / "fork.git")
    lab.git("remote", "add", "upstream", lab.origin)
    lab.git("remote", "set-url", "origin", lab.top / "fork.git")
    collects_and_restores(lab, tree, 'worktree_roots = ["~/trees"]')


def test_a_configured_base(lab):
    tree = lab.create()
    lab.commit(tree, {"a": "1\n"})
    lab.sh("git switch -qc integration; git merge -q --squash w; git commit -qm s; git switch -q main")
    collects_and_restores(lab, tree, 'base = "integration"')
