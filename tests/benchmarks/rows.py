"""The measurements. Each takes a fresh lab and yields lines of: what, crewd's figure, the baseline's, the ratio."""

import contextlib
import functools
import json
import os
import shutil
import statistics
import subprocess
import sys
import threading
import time

import psutil

from tests.benchmarks import baselines, inputs
from tests.lab import eventually, read, write

QUIET = ("gc.fetch = false", 'gc.activity_window = "30m"')


def timed(action):
    began = time.perf_counter()
    action()
    return time.perf_counter() - began


def ms(seconds):
    return (
        f"{seconds * 1000:.1f} ms"
        if seconds < 0.1
        else f"{seconds * 1000:.0f} ms"
        if seconds < 1
        else f"{seconds:.2f} s"
    )


def faster(what, ours, theirs):
    return what, ms(ours), ms(theirs), f"{theirs / ours:.1f}x faster"


def command(lab, *argv, stdin=b""):
    """With no timeout, which would make the wait poll."""
    return subprocess.run(
        list(map(str, argv)), env=lab.env, cwd=lab.top, input=stdin, capture_output=True, check=True
    ).stdout


def cold(lab):
    """Seconds from launching a daemon with no state to its first full answer, and that answer."""
    shutil.rmtree(lab.crewd_home / "state", ignore_errors=True)
    began = time.perf_counter()
    lab.daemon = lab.spawn("crewd", "--quiet")
    while True:
        with contextlib.suppress(subprocess.CalledProcessError):
            answer = command(lab, "crewctl", "status", "--refresh", "--json")
            return time.perf_counter() - began, json.loads(answer)["worktrees"]
        time.sleep(0.05)


def cold_median(lab):
    runs = []
    for _ in range(3):
        runs.append(cold(lab))
        lab.stop()
    return statistics.median(seconds for seconds, _ in runs), runs[0][1]


def settle(lab, trees):
    """As after some use: files older than the index, so that git trusts their times."""
    time.sleep(1.1)
    for tree in trees:
        lab.git("status", cwd=tree)


def warm(lab, _):
    inputs.npm_project(lab)
    hook = "npm ci --offline --no-audit"
    baseline = statistics.median(timed(functools.partial(lab.sh, hook, lab.create(f"plain{n}"))) for n in range(3))
    lab.start('runner = "auto"', "prepare.warm = true", f'hooks.prepare_worktree = "{hook}"', *QUIET)
    times = []
    for number in range(3):
        eventually(lambda: lab.call("status")["result"]["repos"][0]["spares"]["ready"], 300)
        tree = lab.create(f"w{number}")
        times.append(timed(lambda tree=tree: command(lab, "crewctl", "wait", tree)))
        assert lab.status(tree, refresh=False)["prepare"]["detail"] == "from a warm spare"
    files = sum(len(names) for _, _, names in os.walk(tree / "node_modules"))
    yield faster(f"`worktree add` to ready, warm spare, {files:,} files", statistics.median(times), baseline)


def latency(lab, _):
    inputs.generate(lab, files=1000, commits=10, branches=0)
    write(lab.repo / ".env")
    for runner in "none", "landlock", "bubblewrap":
        lab.start(f'runner = "{runner}"', "hooks.prepare_worktree = 'date +%s.%N > hook.out'", *QUIET)
        delays = []
        for number in range(21):
            tree = lab.repo / f".claude/worktrees/{runner}{number}"
            command(lab, "git", "-C", lab.repo, "worktree", "add", tree)
            returned = time.time()
            time.sleep(0.4)  # asking would be a way of telling the daemon
            delays.append(float(eventually(lambda tree=tree: read(tree / "hook.out"))) - returned)
        lab.stop()
        yield f"`worktree add` to the hook starting, {runner}", ms(statistics.median(delays)), "", ""


def _verdicts(lab, what, branches):
    inputs.check_out(lab, branches)
    lab.configure(*QUIET)
    ours, rows = cold_median(lab)
    theirs = []
    baseline = timed(lambda: theirs.extend(baselines.ladder(lab, branch) for branch in branches))
    found = sum(row["merge"]["state"] == "merged" for row in rows)
    return faster(f"Verdicts, cold, {what} (found {found} and {sum(theirs)} of {len(branches)})", ours, baseline)


def verdicts(lab, mirrors):
    for how in "squash", "merge":
        lab.new_repo(how)
        yield _verdicts(
            lab, f"generated {how}", inputs.generate(lab, files=300, commits=250, branches=200, merged=1, how=how)[0]
        )
    for mirror in mirrors:
        yield _verdicts(lab, _name(mirror), inputs.borrow(lab, mirror, 200))
        shutil.rmtree(lab.repo)


def _name(mirror):
    return (mirror.parent if mirror.name in ("repo", ".git") else mirror).name


def _sweeps(lab, what, trees):
    settle(lab, trees)
    baseline = statistics.median(timed(lambda: baselines.status_and_cherry(lab, trees)) for _ in range(3))
    # Just merged, files need not be read before the answer. Once idle, every file of each merged worktree is.
    for window, when in ("30m", "lately"), ("0s", "and idle"):
        firsts = []
        for attempt in range(3):
            if attempt:
                lab.stop()
            shutil.rmtree(lab.crewd_home / "state", ignore_errors=True)
            lab.start(repos=[])
            time.sleep(1.5)
            lab.configure("gc.fetch = false", f'gc.activity_window = "{window}"')
            firsts.append(timed(lambda: (lab.call("reload"), command(lab, "crewctl", "status", "--refresh", "--json"))))
        merged = sum(row["merge"]["state"] == "merged" for row in lab.json("status")["worktrees"])
        about = f"{what}, {merged} of {len(trees)} merged {when}"
        yield faster(f"First sweep, {about}", statistics.median(firsts), baseline)
        time.sleep(5)
        repeats = [timed(lambda: command(lab, "crewctl", "status", "--refresh", "--json")) for _ in range(9)]
        yield faster(f"Repeat sweep, {about}", statistics.median(repeats), baseline)
        lab.stop()


def sweeps(lab, mirrors):
    branches, _ = inputs.generate(lab, files=1000, commits=300, branches=100)
    yield from _sweeps(lab, "generated", inputs.check_out(lab, branches))
    for mirror in mirrors[-1:]:
        trees = inputs.check_out(lab, inputs.borrow(lab, mirror, 100))
        for tree in trees[::2]:
            lab.commit(tree, {"follow-up": tree.name})
        yield from _sweeps(lab, _name(mirror), trees)


def force_gc(lab, _, count=24):
    for number in range(25_000):
        write(lab.top / f"node_modules/p{number // 100}/d{number % 8}/f{number}.js", "x" * 1800)
    branches, _ = inputs.generate(lab, files=300, commits=50, branches=2 * count, merged=1)

    def worktrees(names):
        trees = inputs.check_out(lab, names)
        for tree in trees:
            lab.run("cp", "-a", lab.top / "node_modules", tree)
        os.sync()
        return trees

    baseline = timed(functools.partial(baselines.remove, lab, worktrees(branches[:count])))
    worktrees(branches[count:])
    lab.start("gc.fetch = false")
    returned = timed(lambda: command(lab, "crewctl", "force-gc"))
    freed = returned + timed(
        lambda: eventually(lambda: all(e["holds"] for e in lab.call("trash")["result"]["entries"]), 600)
    )
    assert len(lab.trash()) == count
    yield faster(f"`force-gc` of {count} worktrees of 25,000 files, until it returns", returned, baseline)
    yield faster("The same, until the disk is free", freed, baseline)


def client(lab, _):
    trees = inputs.check_out(lab, inputs.generate(lab, files=100, commits=50, branches=20)[0])
    lab.start(*QUIET)
    event = {
        "cwd": str(trees[0]),
        "hook_event_name": "PostToolUse",
        "tool_name": "Bash",
        "tool_input": {"command": "ls"},
    }
    others = ["status"], ["why", trees[0]], ["wait", trees[0]], ["logs"], ["trash"], ["pin", trees[0]], ["gc", "-n"]
    runs = [
        ["hook", "claude"],
        ["status", "--json"],
        *others,
        ["prepare", "-n", trees[0]],
        ["add", lab.repo],
        ["doctor"],
        ["--help"],
    ]
    for argv in runs:
        pairs = [
            (
                timed(lambda a=argv: command(lab, "crewctl", *a, stdin=json.dumps(event).encode())),
                timed(lambda: command(lab, sys.executable, "-c", "pass")),
            )
            for _ in range(41 if argv in runs[:2] else 7)
        ]
        ours, bare = map(statistics.median, zip(*pairs, strict=True))
        yield (
            f"`crewctl {' '.join(word for word in argv if isinstance(word, str))}`",
            ms(ours),
            ms(bare),
            f"{ours / bare:.1f}x as long",
        )


def busy_status(lab, _):
    trees = inputs.check_out(lab, inputs.generate(lab, files=1000, commits=300, branches=100, merged=1)[0])
    lab.start("gc.fetch = false")

    def p99():
        return statistics.quantiles([timed(lambda: command(lab, "crewctl", "status")) for _ in range(200)], n=100)[98]

    os.sync()  # or writing the worktrees out would slow the idle figure
    time.sleep(3)
    idle, stop = p99(), threading.Event()

    def sweep():
        while not stop.is_set():
            os.utime(lab.repo / ".git/config")  # makes it ask git about every worktree again
            lab.call("status", refresh=True)

    (sweeper := threading.Thread(target=sweep)).start()
    busy = p99()
    stop.set()
    sweeper.join()
    yield (
        f"`status` p99 while sweeping {len(trees)} worktrees without a break",
        ms(busy),
        ms(idle),
        f"{busy / idle:.1f}x as long",
    )


def _many(lab, repos, each):
    made, trees = [], []
    for number in range(repos):
        made.append(lab.new_repo(f"r{repos}-{number}"))
        trees += inputs.check_out(lab, inputs.generate(lab, files=20, commits=20, branches=each, merged=0.2)[0])
    lab.configure(*QUIET, "gc.auto = true", repos=made)
    return trees


def _footprint(lab):
    daemon = psutil.Process(lab.daemon.pid)
    return f"{daemon.memory_info().rss / 1e6:.0f} MB, {daemon.num_threads()} threads, {daemon.num_fds()} descriptors"


def idle(lab, _):
    trees = _many(lab, 50, 10)
    cold(lab)
    daemon = psutil.Process(lab.daemon.pid)

    def load(during):
        before = sum(daemon.cpu_times()[:4])
        seconds = timed(during)
        return f"{(sum(daemon.cpu_times()[:4]) - before) / seconds:.2%} of a core"

    def churn():
        ends = time.monotonic() + 30
        for tree in iter(lambda: time.monotonic() < ends and trees.pop(), False):
            lab.sh(
                "mkdir -p node_modules/x; (cd node_modules/x; seq 3000 | xargs touch); rm -r node_modules",
                tree,
            )

    time.sleep(5)
    yield "50 repos and 500 worktrees, installs churning", load(churn), "", ""
    yield "The same, idle for 300 s (one timed pass)", f"{load(lambda: time.sleep(300))}, {_footprint(lab)}", "", ""


def scale(lab, _):
    def measure(what):
        first, _ = cold(lab)
        repeat = statistics.median(
            timed(lambda: command(lab, "crewctl", "status", "--refresh", "--json")) for _ in range(3)
        )
        row = what, f"first sweep {ms(first)}, repeat {ms(repeat)}, {_footprint(lab)}", "", ""
        lab.stop()
        return row

    for factor in 1, 10:
        _many(lab, 20 * factor, 10)
        yield measure(f"{20 * factor} repos, {200 * factor:,} worktrees")
    shapes = {
        "{branches:,} worktrees in one repo": ({"files": 20, "commits": 200, "branches": 200}, "branches"),
        "{commits:,} commits, 20 worktrees forked across them": (
            {"files": 500, "commits": 10_000, "branches": 20},
            "commits",
        ),
        "{files:,} files, 4 merged worktrees": ({"files": 5000, "commits": 20, "branches": 4, "merged": 1}, "files"),
    }
    for what, (shape, grown) in shapes.items():
        for factor in 1, 10:
            lab.new_repo(f"{grown}{factor}")
            sized = shape | {grown: shape[grown] * factor}
            inputs.check_out(lab, inputs.generate(lab, **sized)[0])
            lab.configure(*QUIET)
            yield measure(what.format(**sized))


ROWS = {row.__name__: row for row in (warm, latency, verdicts, sweeps, force_gc, client, busy_status, idle, scale)}
