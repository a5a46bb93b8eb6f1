"""Simulated agents race a daemon with a short window. A ledger that crewd never sees says what must survive."""

import collections
import itertools
import random
import statistics
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil

from tests.lab import contents, eventually, read, write
from tests.trials import LONG

SECONDS, AGENTS, REPOS = 600 if LONG else 8, 6, 3
FATES = ["squash", "squash", "merge", "rebase", "abandon", "edit after", "commit after", "delete"]
AUDITED_AFTER = 5


class Soak:
    def __init__(self, lab):
        self.lab = lab
        self.repos = [lab.repo, *(lab.new_repo(f"repo{n}") for n in range(1, REPOS))]
        self.names = itertools.count()
        # Agents take turns in a repo, so a git command that fails can only be crewd's doing.
        self.turns = {repo: threading.Lock() for repo in self.repos}
        self.ledger, self.fates = collections.deque(), collections.Counter()
        self.ends = time.monotonic() + SECONDS

    def git(self, repo, where, *args):
        with self.turns[repo]:
            return self.lab.git(*args, cwd=where)

    def agent(self, seed):
        rng = random.Random(seed)
        while time.monotonic() < self.ends:
            self.task(rng, rng.choice(self.repos), f"w{next(self.names)}", rng.choice(FATES))
            while self.ledger and time.monotonic() - self.ledger[0][0] > AUDITED_AFTER:
                self.audit(*self.ledger.popleft()[1:])

    def task(self, rng, repo, name, fate):
        tree, written = repo / ".claude/worktrees" / name, {}
        self.git(repo, repo, "worktree", "add", "-q", "--no-track", "-b", name, tree, "main")
        assert self.lab.prepared(tree) == "ready"
        shell = self.lab.spawn("sleep", 999, cwd=tree if rng.random() < 0.5 else None)
        if psutil.Process(shell.pid).cwd() != str(tree):
            self.git(repo, repo, "worktree", "lock", "--reason", f"claude agent {name} (pid {shell.pid})", tree)

        def edit(path):
            written[path] = rng.randbytes(rng.randrange(1, 2000)).hex().encode()
            write(tree / path, written[path])

        def commit():
            edit(f"src/{rng.randrange(40)}/{name}")
            self.git(repo, tree, "add", "-A")
            self.git(repo, tree, "commit", "-qm", f"{name} {len(written)}")

        for _ in range(rng.randint(1, 3)):
            commit()
        edit("scratch/notes")
        if rng.random() < 0.3:
            self.git(repo, tree, "rebase", "-q", "main")
        if fate != "abandon":
            self.land(repo, tree, fate)
        if fate.endswith("after"):
            self.lab.call("gc", paths=[tree], ignore_activity=True)  # the worst moment for a sweep
            edit("late") if fate == "edit after" else commit()
        head = self.git(repo, tree, "rev-parse", "HEAD")
        if fate == "delete":
            self.delete(repo, tree)
        shell.kill()
        shell.wait()
        self.fates[fate] += 1
        if fate != "delete":
            self.ledger.append((time.monotonic(), repo, tree, fate in ("squash", "merge", "rebase"), head, written))

    def land(self, repo, tree, how):
        scripts = {
            "merge": "git merge -q --no-ff {0}",
            "rebase": "git -C {1} rebase -q main; git merge -q --ff-only {0}",
        }
        with self.turns[repo]:
            script = scripts.get(how, "git merge -q --squash {0}; git commit -qm squash")
            self.lab.sh(f"{script.format(tree.name, tree)}; git push -q origin main", cwd=repo)

    def delete(self, repo, tree):
        self.git(repo, repo, "worktree", "remove", "--force", "--force", tree)
        self.git(repo, repo, "branch", "-qD", tree.name)

    def audit(self, repo, tree, finished, head, written):
        if finished:
            eventually(lambda: any(e["path"] == str(tree) for e in self.lab.call("trash")["result"]["entries"]), 60)
            assert "result" in (reply := self.lab.call("restore", path=tree)), reply
            assert self.lab.prepared(tree) == "ready"
        found = {path: content for path, (content, _) in contents(tree).items() if path in written}
        assert (found, self.git(repo, tree, "rev-parse", tree.name)) == (written, head)
        assert read(Path(self.lab.top, "runs", tree.name)) == "ran\n" * (1 + finished)  # a restore prepares again
        self.delete(repo, tree)


def test_a_week_in_minutes(lab):
    soak = Soak(lab)
    (lab.top / "runs").mkdir()
    hook = f"hooks.prepare_worktree = 'mkdir -p node_modules/x; echo ran >> {lab.top}/runs/$CREWD_BRANCH'"
    lab.start(hook, "gc.auto = true", 'gc.activity_window = "1s"', 'gc.interval = "1s"', repos=soak.repos)
    daemon, samples = psutil.Process(lab.daemon.pid), []
    with ThreadPoolExecutor(AGENTS) as pool:
        agents = [pool.submit(soak.agent, seed) for seed in range(AGENTS)]
        while not all(agent.done() for agent in agents):
            samples.append((daemon.memory_info().rss / 1e6, daemon.num_threads(), daemon.num_fds()))
            time.sleep(SECONDS / 200)  # the sampling period
        for agent in agents:
            agent.result()
    for entry in soak.ledger:
        soak.audit(*entry[1:])
    for repo in soak.repos:
        lab.git("fsck", cwd=repo)
    assert lab.trash() == []
    quarter = len(samples) // 4
    early, late = (
        [statistics.median(c) for c in zip(*part, strict=True)]
        for part in (samples[quarter : 2 * quarter], samples[-quarter:])
    )
    print(f"FIGURE {soak.fates.total()} worktrees; MB, threads and descriptors: {early}, then {late}")
    assert soak.fates.total() >= AGENTS
    assert all(after <= before * 1.15 + 15 for before, after in zip(early, late, strict=True))
