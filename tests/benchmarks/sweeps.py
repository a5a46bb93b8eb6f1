"""Proving which worktrees have merged, and reading their files."""

import shutil
import statistics

from tests.benchmarks import baselines, inputs
from tests.benchmarks.timing import faster, forget, median, refresh, set_up, settle, timed, until_idle


def _first_sweep(lab):
    """From telling a running daemon of a repo that it has never seen, to its first full answer."""
    runs = []
    for _ in range(3):
        if lab.daemon:
            lab.stop()
        forget(lab, paused=True)
        lab.start(repos=[])
        until_idle(lab)
        lab.configure()
        runs.append(timed(lambda: (lab.call("reload"), refresh(lab))))
    return statistics.median(runs)


def verdicts(lab, mirrors):
    """Needs git-delete-merged-branches on PATH."""
    set_up(lab)
    for mirror in mirrors:
        branches = inputs.borrow(lab, mirror, 80)
        trees = inputs.check_out(lab, branches)
        settle(lab, trees)
        ours = _first_sweep(lab)
        found = sum(row["merge"]["state"] == "merged" for row in refresh(lab))
        lab.stop()
        baseline = timed(baselines.status, lab, trees)
        for tree in trees:  # the other tool passes over branches that are checked out
            lab.git("worktree", "remove", "--force", tree)
        baseline += timed(baselines.delete_merged_branches, lab)
        what = f"`status --refresh`, cold, {inputs.name_of(mirror)} ({found} of {len(branches)} found merged)"
        yield faster(what, ours, baseline)
        shutil.rmtree(lab.repo)


def _sweeps(lab, what, trees):
    for tree in trees:
        lab.backdate(tree, 7200)
        lab.git("status", cwd=tree)
        inputs.backdate_index(lab, tree, 3600)
    baseline = median(3, baselines.status_and_cherry, lab, trees)
    first = _first_sweep(lab)
    merged = sum(row["merge"]["state"] == "merged" for row in refresh(lab))
    about = f"{what}, {merged} of {len(trees)} merged"
    yield faster(f"First sweep, {about}", first, baseline)
    until_idle(lab)
    yield faster(f"Repeat sweep, {about}", median(9, refresh, lab), baseline)


def sweeps(lab, mirrors):
    set_up(lab)
    branches, _ = inputs.generate(lab, files=1000, commits=300, branches=100, merged=1)
    yield from _sweeps(lab, "generated, 1,000 files", inputs.check_out(lab, branches))
    for mirror in mirrors:
        shutil.rmtree(lab.repo)
        yield from _sweeps(lab, inputs.name_of(mirror), inputs.check_out(lab, inputs.borrow(lab, mirror, 100)))
