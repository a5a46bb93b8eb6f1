"""Ten times the input, and doing nothing."""

import statistics
import time

from tests.benchmarks import inputs
from tests.benchmarks.timing import as_long, cold, command, cpu_seconds, footprint, median, refresh, set_up, until_idle


def _many(lab, name, repos, each):
    made = []
    for number in range(repos):
        made.append(lab.new_repo(f"{name}/{number}"))
        inputs.check_out(lab, inputs.generate(lab, files=20, commits=20, branches=each, merged=0.2)[0])
    return made


def setup(lab, _):
    seconds = {}
    for count in 10, 100:
        folder = _many(lab, f"of{count}", count, 2)[0].parent
        seconds[count] = median(3, command, lab, "crewctl", "setup", "--dry-run", folder)
    yield as_long("`setup --dry-run` with 100 repos, beside 10", seconds[100], seconds[10])


def scale(lab, _):
    set_up(lab)
    first, repeat = {}, {}
    for count in 200, 2000:
        lab.new_repo(f"of{count}")
        inputs.check_out(lab, inputs.generate(lab, files=20, commits=200, branches=count)[0])
        lab.configure()
        runs = []
        for _ in range(3):
            runs.append(cold(lab)[0])
            until_idle(lab)
            repeat[count], memory = median(3, refresh, lab), footprint(lab)
            lab.stop()
        first[count] = statistics.median(runs)
    yield as_long(f"2,000 worktrees in one repo beside 200, cold ({memory})", first[2000], first[200])
    yield as_long("The same, repeat sweep", repeat[2000], repeat[200])


def idle(lab, _):
    set_up(lab)
    lab.configure(repos=_many(lab, "empty", 50, 0))
    cold(lab)
    until_idle(lab)
    yield "50 repos with no worktree", footprint(lab), "", ""
    lab.stop()
    repos = _many(lab, "busy", 50, 10)
    lab.configure(repos=repos)
    yield "50 repos and 500 worktrees made just now, for five minutes", _load(lab, 300), "", ""
    lab.stop()
    for tree in (tree for repo in repos for tree in repo.glob(".claude/worktrees/*")):
        lab.backdate(tree, 86400)
    yield "The same, last used a day ago, for an hour", _load(lab, 3600), "", ""


def _load(lab, seconds):
    cold(lab)
    time.sleep(310)  # past the first timed pass, which reads every new worktree's files again
    before = cpu_seconds(lab)
    time.sleep(seconds)
    return f"{(cpu_seconds(lab) - before) / seconds:.2%} of a core, {footprint(lab)}"
