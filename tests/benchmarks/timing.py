"""What the measurements share. Each takes a fresh lab and yields lines of: what, crewd, the baseline, the ratio."""

import json
import os
import shutil
import statistics
import subprocess
import time

import psutil


def timed(action, *arguments):
    began = time.perf_counter()
    action(*arguments)
    return time.perf_counter() - began


def median(runs, action, *arguments):
    return statistics.median(timed(action, *arguments) for _ in range(runs))


def ms(seconds):
    return f"{seconds * 1000:.0f} ms" if seconds < 1 else f"{seconds:.2f} s"


def faster(what, ours, theirs):
    return what, ms(ours), ms(theirs), f"{theirs / ours:.1f}x faster"


def as_long(what, ours, theirs):
    return what, ms(ours), ms(theirs), f"{ours / theirs:.2f}x as long"


def command(lab, *argv, stdin=b"", cwd=None):
    """With no timeout, which would make the wait poll."""
    argv = list(map(str, argv))
    return subprocess.run(argv, env=lab.env, cwd=cwd or lab.top, input=stdin, capture_output=True, check=True).stdout


def refresh(lab):
    return json.loads(command(lab, "crewctl", "status", "--refresh", "--json"))["worktrees"]


def set_up(lab):
    """Every figure is for the settings that `crewctl setup` gives, so that is what makes them."""
    lab.defaults = []
    command(lab, "crewctl", "setup", "--yes", "--no-service")


def forget(lab, *, paused=False):
    """Delete all state. `paused` keeps merged, idle worktrees there to be swept again."""
    shutil.rmtree(lab.crewd_home / "state", ignore_errors=True)
    if paused:
        (lab.crewd_home / "state/holds").mkdir(parents=True)
        (lab.crewd_home / "state/holds/pause").touch()


def cold(lab):
    """Seconds from launching a daemon with no state to its first full answer, and that answer."""
    forget(lab)
    began = time.perf_counter()
    lab.daemon = lab.spawn("crewd", "--quiet")
    while not (lab.crewd_home / "run/crewd.sock").exists():
        time.sleep(0.005)
    rows = refresh(lab)
    return time.perf_counter() - began, rows


def settle(lab, trees):
    """As after some use: files older than the index, so that git trusts their times, and all on the disk."""
    time.sleep(1.1)
    for tree in trees:
        lab.git("status", cwd=tree)
    os.sync()


def cpu_seconds(lab):
    return sum(psutil.Process(lab.daemon.pid).cpu_times()[:4])


def until_idle(lab):
    """Wait for the daemon and its children to finish whatever they do in the background."""
    daemon, before = psutil.Process(lab.daemon.pid), None
    while before != (before := cpu_seconds(lab)) or daemon.children():
        time.sleep(0.5)


def footprint(lab):
    daemon = psutil.Process(lab.daemon.pid)
    return f"{daemon.memory_info().rss / 1e6:.0f} MB, {daemon.num_threads()} threads"
