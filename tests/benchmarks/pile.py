"""Measuring and clearing a pile of worktrees with dependencies."""

import os

from tests.benchmarks import baselines, inputs
from tests.benchmarks.timing import command, faster, median, set_up, timed
from tests.lab import eventually, write

_COUNT, _FILES = 60, 10_000


def _worktrees(lab, branches):
    trees = inputs.check_out(lab, branches)
    for tree in trees:
        lab.run("cp", "-a", lab.top / "node_modules", tree)
    os.sync()
    return trees


def pile(lab, _):
    set_up(lab)
    for number in range(_FILES):
        write(lab.top / f"node_modules/p{number // 100}/d{number % 8}/f{number}.js", "x" * 1800)
    branches, _ = inputs.generate(lab, files=300, commits=50, branches=2 * _COUNT, merged=1)
    removing = timed(baselines.remove, lab, _worktrees(lab, branches[:_COUNT]))
    trees = _worktrees(lab, branches[_COUNT:])
    measuring = median(3, command, lab, "du", "-s", *trees)
    lab.start(repos=[])
    lab.configure()

    def plan():
        command(lab, "crewctl", "clean", "--dry-run", "--json")

    def is_slim():
        return all(entry["holds"] for entry in lab.call("trash")["result"]["entries"])

    about = f"{_COUNT} worktrees of {_FILES:,} files"
    yield faster(f"Sizes of {about}, first", timed(lambda: (lab.call("reload"), plan())), measuring)
    yield faster("The same, again", median(5, plan), measuring)
    returned = timed(command, lab, "crewctl", "clean", "--yes")
    freed = returned + timed(eventually, is_slim, 900)
    assert len(lab.trash()) == _COUNT, lab.ctl("clean", "--dry-run").stdout
    yield faster("`clean` of those, until it returns", returned, removing)
    yield faster("The same, until the disk is free", freed, removing)
