"""Kill the daemon, or fail one step, anywhere in each operation. Afterwards nothing is lost or half done."""

import contextlib
import itertools
import os
import random
import signal
import sys
import threading
import time
from pathlib import Path

import pytest

from tests.lab import contents, eventually, read, write
from tests.trials import LONG

FAULTY = Path(__file__).with_name("faulty.py")
HOOK = "for d in node_modules dist; do mkdir -p $d; pwd > $d/where; done"
DIRT = "date +%N >>lines; git add lines; echo unstaged >>lines; echo plan >PLAN.md; rm deep/file"


class Trial:
    def __init__(self, lab):
        self.lab, self.orders, self.names = lab, lab.top / "orders", (f"w{n}" for n in itertools.count())
        write(lab.repo / ".env", "K=1\n")
        self.configure()
        self.launch()

    def configure(self, *entry):
        self.lab.configure(f"hooks.prepare_worktree = '{HOOK}'", "gc.fetch = false", *entry)

    def launch(self):
        self.lab.launch(sys.executable, FAULTY, self.orders)

    def tolerating_death(self, action):
        with contextlib.suppress(OSError, KeyError):
            action()

    def finished_worktree(self, then=":"):
        lab, name = self.lab, next(self.names)
        assert lab.prepared(tree := lab.create(name)) == "ready"
        lab.commit(tree, {"deep/file": name})
        lab.commit(tree, {"deep/file": f"{name} again"})
        lab.git("config", f"branch.{name}.description", "kept")
        lab.squash(name)
        write(tree / "scratch/notes", name)
        lab.sh(then, cwd=tree)
        lab.git("gc", "-q", "--prune=now")  # each object file is a step of a removal, so their number must not grow
        lab.status(tree)
        return tree, self.state(tree)

    def state(self, tree):
        about = f"git status -s; git diff --cached; git reflog --format='%H %gs' {tree.name}"
        about += f"; git config branch.{tree.name}.description"
        return contents(tree), self.lab.sh(about, cwd=tree)

    def removal(self):
        """Each operation returns what to do, and a check on the outcome."""
        tree, before = self.finished_worktree()
        return lambda: (self.lab.gc(), self.settle()), lambda: self.whole(tree, before)

    def dirty_removal(self):
        tree, before = self.finished_worktree(DIRT)

        def after_git_gc():
            self.lab.git("gc", "-q", "--prune=now")
            self.whole(tree, before)

        return lambda: (self.lab.call("done", paths=[tree]), self.settle()), after_git_gc

    def settle(self):
        """Until slimming has ended, or has been reported as failed."""
        eventually(self.slimmed)

    def slimmed(self):
        entries = self.lab.call("trash")["result"]["entries"]
        return all(entry["holds"] for entry in entries) or self.lab.call("status")["result"]["warnings"]

    def restore(self):
        tree, before = self.finished_worktree()
        self.lab.gc()
        self.lab.trash()
        return lambda: (self.lab.call("restore", path=tree)["result"], self.lab.prepared(tree)), lambda: self.whole(
            tree, before
        )

    def whole(self, tree, before):
        if not tree.exists():
            assert self.lab.git("worktree", "list").count("\n") == 0
            self.lab.ctl("restore", tree)
        self.again_if_failed(tree)
        assert self.state(tree) == before
        self.nothing_left(tree)

    def again_if_failed(self, tree):
        if self.lab.prepared(tree) == "failed":
            assert "No space left" in self.lab.status(tree)["prepare"]["detail"]
            self.lab.ctl("prepare", tree)

    def preparation(self):
        tree = self.lab.repo / ".claude/worktrees" / next(self.names)
        return lambda: self.lab.prepared(self.lab.create(tree.name)), lambda: self.prepared(tree)

    def hand_over(self):
        self.configure("prepare.warm = true", "prepare.warm_min_free_gb = 0")
        self.lab.call("reload")

        def spares():
            return self.lab.call("status")["result"]["repos"][0]["spares"] or {"ready": 0, "detail": ""}

        if eventually(lambda: spares()["ready"] or spares()["detail"]) != 1:  # the last failure hit the refill
            self.lab.stop()
            self.launch()
            eventually(lambda: spares()["ready"])
        return self.preparation()

    def prepared(self, tree):
        self.again_if_failed(tree)
        assert [read(tree / name) for name in (".env", "dist/where", "node_modules/where")] == ["K=1\n"] + [
            f"{tree}\n"
        ] * 2
        assert self.lab.git("status", "--porcelain", cwd=tree) == ""
        self.nothing_left(tree)

    def nothing_left(self, tree):
        lab = self.lab
        assert lab.run("git", "fsck", "--no-dangling").stderr == ""
        assert (lab.trash(), lab.git("for-each-ref", "refs/crewd")) == ([], "")
        eventually(lambda: not [*lab.repo.glob(".git/crewd-trash/*"), *lab.crewd_home.glob("state/trash/*")])
        assert not list(lab.repo.glob(".git/**/*.lock"))
        lab.git("worktree", "remove", "--force", tree)
        lab.git("branch", "-qD", tree.name)
        assert not any(lab.repo.glob(".git/worktrees/*/*"))


OPERATIONS = ["removal", "dirty_removal", "restore", "preparation", "hand_over"]


@pytest.mark.parametrize("fault", ["kill", "fail"])
@pytest.mark.parametrize("operation", OPERATIONS)
def test_a_fault_at_each_step(lab, operation, fault):
    trial, struck = Trial(lab), 0
    for step in itertools.count(1) if LONG else itertools.count(3 if fault == "kill" else 8, 23):
        act, check = getattr(trial, operation)()
        trial.orders.symlink_to(f"{fault} {step}")
        trial.tolerating_death(act)
        try:
            trial.orders.unlink()
            reached = False
        except FileNotFoundError:
            reached, struck = True, struck + 1
        if reached and fault == "kill":
            lab.daemon.wait(30)
            trial.launch()
        elif reached and operation.endswith(
            ("removal", "restore")
        ):  # a step that cannot be undone at once waits for a start
            lab.stop()
            trial.launch()
        check()
        if not reached:
            break
    print(f"FIGURE {operation}: {struck} steps, each met with a {fault}")
    assert struck


@pytest.mark.parametrize("operation", OPERATIONS)
def test_kills_at_random_moments(lab, operation):
    trial, rng = Trial(lab), random.Random(operation)
    act, check = getattr(trial, operation)()
    began = time.monotonic()
    act()
    takes = time.monotonic() - began
    check()
    for _ in range(125 if LONG else 2):
        act, check = getattr(trial, operation)()
        killer = threading.Timer(rng.uniform(0, takes), os.kill, [lab.daemon.pid, signal.SIGKILL])
        killer.start()
        trial.tolerating_death(act)
        killer.join()
        lab.daemon.wait(30)
        trial.launch()
        check()
