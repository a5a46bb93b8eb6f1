"""The daemon's transitions, with no threads and no disk: messages arrive, and jobs run and end, in random orders."""

import collections
import copy
import random
from concurrent.futures import Future

import pytest
from msgspec import structs

from crewd.collect.decide import Facts, Intent
from crewd.collect.recheck import Refused
from crewd.collect.recovery import Recovered
from crewd.collect.restore import Restored
from crewd.collect.trash import Entry, Holdings
from crewd.config.load import Config
from crewd.config.schema import Gc, RepoSettings, Settings
from crewd.daemon.jobs.inspect import Inspected
from crewd.daemon.jobs.read import Reading
from crewd.daemon.jobs.remove import Act
from crewd.daemon.jobs.restore import Restore
from crewd.daemon.repo import lifecycle
from crewd.daemon.repo.lifecycle import preparations, removals, sweeps, trash, watching
from crewd.daemon.repo.snapshot import World
from crewd.daemon.repo.state import State, Sweep, TrashRequest
from crewd.daemon.repo.turn import Turn
from crewd.git.base import Base
from crewd.git.fetch import Outcome as Fetched
from crewd.git.view import View
from crewd.messages.errors import CrewdError
from crewd.model import Activity, Merge, Reason, Repo, Worktree
from crewd.prepare.preparation import Outcome
from crewd.store.records import TO_PREPARE, Record

HOUR, DAY = 3600, 86400
REPO = Repo("/repo", "/repo/.git")
BASE = Base("main", {"origin": ("main",)}, frozenset(["main"]), ("refs/heads/main",), {"refs/heads/main": "b" * 40})
CONFIG = Config(Settings(), {}, gc_enabled=True, prepare_enabled=True)
HAPPENINGS = ["job"] * 60 + ["create", "merge", "wait", "ask"] * 2
HAPPENINGS += ["sleep", "pin", "pause", "need", "request", "done", "trash", "delete", "watch", "read"]


class Machine:
    """One controller, and a model of the disk. Each job is a generator, so that others can act between its steps."""

    def __init__(self, seed=0, listeners=(), **gc):
        self.random = random.Random(seed)
        self.settings = RepoSettings(path=REPO.path, gc=Gc(**gc))
        self.state = State(CONFIG, self.settings, True, 0, True)
        self.now, self.woke_at, self.paused, self.pinned = 1e6, 0, False, set()
        self.listeners, self.failing_hooks, self.may_fail = listeners, False, False
        self.worktrees, self.merged, self.installed, self.touched_at, self.entries = {}, set(), set(), {}, {}
        self.jobs, self.cancelled, self.timers, self.askers = {}, set(), {}, []
        self.heard = collections.defaultdict(list)
        self.saved, self.made = None, 0
        self.send(watching.tick)

    def send(self, transition, *args, **kwargs):
        world = World(self.now, self.woke_at, self.paused, frozenset(self.pinned), self.hooks_for)
        before = copy.copy(self.state.draft())
        turn = lifecycle.step(self.state, world, lambda turn: transition(turn, *args, **kwargs))
        assert self.state == before, "a transition changed the published state"
        self.state, self.saved = turn.state, turn.state.to_store()
        assert set(turn.cancelled) <= self.jobs.keys()
        self.cancelled |= set(turn.cancelled)
        for started in turn.started:
            key, job = started.key, started.job
            assert key not in self.jobs
            self.check_job(key, job)
            self.jobs[key] = started, getattr(self, f"run_{type(job).__name__.lower()}")(key, job, turn.state)
        for delay, kind in turn.timers:
            self.timers[kind] = min(self.now + delay, self.timers.get(kind, float("inf")))
        for asker, answer in turn.answers:
            asker.set_result(answer)  # raises on a second answer
        self.check_state()

    def hooks_for(self, event):
        return ["hook"] if event in self.listeners else []

    def check_job(self, key, job):
        if isinstance(job, Act):
            assert not self.paused and key not in self.pinned and self.state.watched
            assert job.decided.record.phase not in TO_PREPARE
            assert (
                job.decided.action != "collect"
                or key in self.merged
                or job.decided.intent.retire
                or self.settings.gc.empty_after
            )

    def check_state(self):
        running = self.state.running
        assert running.keys() == self.jobs.keys()
        if "read" in running and running["read"].recover:
            assert not any(isinstance(job, Act | Restore) for job in running.values())
        for id, tree in self.state.trees.items():
            assert (tree.operation in (None, "tearing down")) or id in running

    # Jobs

    def fails(self):
        return self.may_fail and self.random.random() < 0.2

    def run_read(self, key, job, state):
        view = View(REPO, BASE, "main", {tree.path: tree for tree in self.worktrees.values()})
        memory = self.saved if job.load_records else None
        trash = Recovered(dict(self.entries), {}, frozenset(state.running)) if job.recover else None
        managed = frozenset(self.worktrees)
        yield
        return Reading(None if self.fails() or not state.watched else view, "", memory, managed, trash=trash)

    def run_inspect(self, key, job, state):
        chosen = [tree for tree in job.view.worktrees.values() if job.sweep.only is None or tree.id in job.sweep.only]
        facts = [
            Facts(
                tree,
                Merge("merged" if tree.id in self.merged else "unmerged"),
                Activity(self.touched_at[tree.id], "a file changed"),
                inspected=tree.id in job.focus.check,
                has_caches=tree.id in self.installed,
                files_read_at=self.now,
            )
            for tree in chosen
        ]
        yield
        return CrewdError("unreadable") if self.fails() else Inspected(facts, [], False)

    def run_prepare(self, key, job, state):
        self.send(job.admitted, key, job.tree.worktree.branch, 20000)
        yield
        self.send(job.hook_began, key)
        yield
        if key in self.cancelled:
            return None
        self.installed.add(key)
        return Outcome("ready")

    def run_act(self, key, job, state):
        id, refusal = key, Refused(Reason("recent", "it changed just now"))
        yield
        if id in self.cancelled or id not in self.worktrees:
            return refusal
        yield
        if job.decided.action == "strip":
            self.send(job.strip_began, id)
            yield
            self.installed.discard(id)
            return 1
        if (worktree := self.worktrees.pop(id, None)) is None:
            return refusal
        yield
        if self.fails():
            self.worktrees[id] = worktree
            return refusal
        self.made += 1
        entry = Entry(
            id=f"entry{self.made}",
            stage="removed",
            action=job.decided.action,
            removed_at=self.now,
            repo=REPO,
            path=worktree.path,
            worktree_id=id,
            admin_name=id,
            tree="/trash",
            head="a" * 40,
            branch=None,
            pins=[],
            submodules={},
        )
        self.entries[entry.id] = entry
        self.installed.discard(id)
        return entry

    def run_restore(self, key, job, state):
        yield
        if self.fails() or job.entry.worktree_id in self.worktrees:
            return CrewdError("taken")
        del self.entries[key]
        self.pinned.add(job.entry.worktree_id)
        worktree = self.add(job.entry.worktree_id)
        yield
        record = Record(worktree.path, worktree.branch, "queued", managed=True, announced=("worktree_created",))
        return Restored(worktree, record, [])

    def run_shrink(self, key, job, state):
        yield
        if job.how == "slim":
            self.entries[key] = structs.replace(job.entry, stage="slim", holdings=Holdings())
        else:
            del self.entries[key]
        return self.entries.get(key), 0

    def run_deliver(self, key, job, state):
        yield
        if key in self.cancelled:
            return None
        self.heard[job.event.worktree_id].append(job.event.name)
        if job.event.name == "worktree_removing":
            self.touched_at[job.event.worktree_id] = self.now  # a teardown that writes a file
        return "exited 1" if self.failing_hooks else ""

    def run_fetch(self, key, job, state):
        yield
        return Fetched([], [], BASE)

    def run_tidy(self, key, job, state):
        yield

    run_measure = run_refill = run_tidy

    # What happens

    def advance(self, key):
        started, steps = self.jobs[key]
        try:
            next(steps)
        except StopIteration as end:
            del self.jobs[key]
            self.cancelled.discard(key)
            self.send(lifecycle.job_ended, started, end.value)

    def settle(self):
        """Until no job runs and no timer is due within a second."""
        for _ in range(2000):
            if self.jobs:
                self.advance(self.random.choice(sorted(self.jobs)))
            elif self.timers and min(self.timers.values()) <= self.now + 1:
                kind = min(self.timers, key=self.timers.get)
                self.now = max(self.now, self.timers.pop(kind))
                self.send(Turn.wish, kind)
            else:
                return
        pytest.fail("it never came to rest")

    def wait(self, seconds, *, asleep=False):
        self.now += seconds
        self.woke_at = self.now if asleep else self.woke_at
        self.send(watching.woke if asleep else watching.tick)

    def add(self, id):
        self.touched_at[id] = self.now
        self.worktrees[id] = Worktree(id, f"/repo/w/{id}", f"/admin/{id}", self.now, id, "a" * 40, None, True, None)
        return self.worktrees[id]

    def create(self):
        self.made += 1
        id = self.add(f"w{self.made}").id
        self.send(Turn.wish, "read")
        return id

    def asker(self):
        self.askers.append(Future())
        return self.askers[-1]

    def do_something(self, *, unwatch):
        choose = self.random.choice
        moving = [id for id, (started, _) in self.jobs.items() if isinstance(started.job, Act)]
        id, entry = choose(moving or [*self.worktrees, "absent"]), choose([*self.entries, "absent"])
        match choose(HAPPENINGS + ["read", "need", "delete"] * 3 * len(moving)):
            case "read":
                self.send(Turn.wish, "read")
                while "read" in self.jobs:
                    self.advance("read")
            case "job" if self.jobs:
                self.advance(choose(sorted(self.jobs)))
            case "create":
                self.create()
            case "merge":
                self.merged.add(id)
                self.send(Turn.wish, "sweep")
                self.send(Turn.wish, "fetch")
            case "wait" | "sleep" as how:
                self.wait(choose([1, HOUR, 8 * DAY]), asleep=how == "sleep")
            case "pin":
                self.pinned ^= {id}
                self.send(removals.call_off, id)
                self.send(Turn.wish, "sweep")
            case "pause":
                self.paused = not self.paused and choose([True, False, False])
                self.send(watching.look_again)
            case "need":
                self.send(preparations.need, id, by_agent=choose([True, False]), reinstall=choose([True, False]))
                if tree := self.state.trees.get(id):
                    assert tree.operation != "stripping" or tree.record.phase in TO_PREPARE
            case "request":
                self.send(preparations.request, id, "a" * 40)
            case "ask":
                self.send(lambda turn: turn.wish(choose(["read", "fetch", "measure"]), self.asker()))
                self.send(sweeps.ask, Sweep(self.asker(), act=choose([True, False])))
            case "done":
                self.send(sweeps.ask, Sweep(self.asker(), frozenset([id]), True, Intent(retire=True)))
            case "trash":
                self.send(trash.ask, TrashRequest(self.asker(), entry, choose(["restore", "empty"])))
            case "delete":
                self.worktrees.pop(id, None)
                self.send(Turn.wish, "read")
            case "watch" if unwatch:
                self.send(watching.configure, CONFIG, self.settings, None if self.state.watched else self.now)


EVENTS = ("worktree_created", "worktree_removing", "worktree_removed", "worktree_restored")


@pytest.mark.parametrize("unwatch", [False, True])
def test_any_order_of_messages_keeps_the_invariants_and_comes_to_rest(unwatch):
    for seed in range(60):
        print("seed", seed)
        machine = Machine(seed, EVENTS, strip_after=7 * DAY)
        machine.may_fail = True
        for _ in range(1000):
            machine.do_something(unwatch=unwatch)
        machine.may_fail = machine.paused = False
        machine.send(watching.configure, CONFIG, machine.settings, machine.now)
        for _ in range(2):
            machine.settle()
            machine.wait(HOUR)
        machine.settle()
        state = machine.state
        assert all(asker.done() for asker in machine.askers)
        assert state.trees.keys() == machine.worktrees.keys() and state.entries == machine.entries
        assert not (state.unlisted or state.memory.outbox or any(tree.operation for tree in state.trees.values()))
        assert (machine.merged & machine.worktrees.keys()) <= machine.pinned
        for id, tree in state.trees.items():
            assert tree.record.phase not in TO_PREPARE
            assert tree.record.phase != "ready" or id in machine.installed
        for id, events in {} if unwatch else machine.heard.items():
            lives = 1 + events.count("worktree_restored")
            assert events.count("worktree_created") <= 1
            assert events.count("worktree_removed") == lives - (id in machine.worktrees), (id, events)


def test_a_wake_restarts_the_activity_window_and_nothing_longer():
    machine = Machine(shelve_after=7 * DAY)
    id = machine.create()
    for _ in range(7):
        machine.settle()
        machine.wait(DAY, asleep=True)
    machine.settle()
    assert id in machine.worktrees
    machine.wait(1801)
    machine.settle()
    assert id not in machine.worktrees


def test_a_teardown_that_writes_a_file_runs_once_and_the_removal_follows_at_once():
    machine = Machine(listeners=["worktree_removing"])
    id = machine.create()
    machine.merged.add(id)
    machine.settle()
    machine.wait(1801)
    machine.settle()
    assert (machine.heard[id], list(machine.worktrees)) == (["worktree_removing"], [])


@pytest.mark.parametrize("steps", range(4))
def test_whoever_needs_a_worktree_during_a_strip_gets_its_dependencies(steps):
    machine = Machine(strip_after=DAY)
    id = machine.create()
    machine.settle()
    machine.wait(2 * DAY)
    while id not in machine.jobs:
        machine.advance(min(machine.jobs))
    for _ in range(steps):
        machine.advance(id)
    machine.send(preparations.need, id, by_agent=False, reinstall=False)
    assert machine.state.trees[id].record.phase in TO_PREPARE
    machine.settle()
    assert machine.state.trees[id].record.phase == "ready" and id in machine.installed


def test_a_cancelled_hook_does_not_write_a_removed_repos_records_back():
    machine = Machine()
    id = machine.create()
    while id not in machine.jobs:
        machine.advance(min(machine.jobs))
    machine.send(watching.configure, CONFIG, machine.settings, None)
    assert id in machine.cancelled
    machine.settle()
    assert machine.saved is None


def test_a_failed_teardown_is_tried_again_less_and_less_often_until_it_works():
    machine = Machine(listeners=["worktree_removed"])
    id = machine.create()
    machine.settle()
    machine.failing_hooks = True
    del machine.worktrees[id]
    for _ in range(17):
        machine.wait(300)
        machine.settle()
    assert 4 <= len(machine.heard[id]) <= 6 and machine.state.memory.failed_teardowns
    machine.failing_hooks = False
    machine.wait(DAY)
    machine.settle()
    assert not machine.state.memory.failed_teardowns


def test_a_quiet_repo_is_looked_at_and_fetched_less_often_than_a_busy_one():
    def passes_and_fetches_in_two_hours(*, busy):
        paces = []
        for _ in range(24):
            if busy:
                machine.send(preparations.agent_acted, id)
            machine.wait(300)
            machine.settle()
            paces.append(machine.state.pace)
        return len({pace.passed_at for pace in paces}), len({pace.fetched_at for pace in paces})

    machine = Machine()
    id = machine.create()
    machine.settle()
    machine.wait(DAY)
    machine.settle()
    assert passes_and_fetches_in_two_hours(busy=False) == (9, 3)
    assert passes_and_fetches_in_two_hours(busy=True) == (24, 24)
