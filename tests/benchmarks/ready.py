"""From `git worktree add` to a worktree that works. Needs npm, pnpm, uv and their registries."""

import json
import os
import shutil
import statistics
from pathlib import Path

from tests.benchmarks.timing import as_long, command, faster, set_up, timed, until_idle

_JAVASCRIPT = "vue vitest prettier typescript zod dayjs ramda @mdi/js"
_PROJECTS = {
    "npm": (f"npm init -y; npm add {_JAVASCRIPT}", "npm ci", "node_modules/.bin/prettier -v"),
    "pnpm": (f"npm init -y; pnpm add {_JAVASCRIPT}", "pnpm install --frozen-lockfile", "node_modules/.bin/prettier -v"),
    "uv": ("uv init --bare; uv add flask sqlalchemy numpy black", "uv sync --frozen", ".venv/bin/black --version"),
}


def _make(lab, folder, names, finish, check):
    """Seconds until the last of them is ready. The base gains an unrelated commit first."""
    lab.publish({"notes": names[0]})
    if lab.daemon:
        until_idle(lab)
    each = (f'git worktree add -q {folder}/{name}; (cd {folder}/{name}; {finish}) & set -- "$@" $!' for name in names)
    seconds = timed(lambda: command(lab, "sh", "-ec", "; ".join([*each, "for job; do wait $job; done"]), cwd=lab.repo))
    for name in names:
        lab.sh(check, cwd=lab.repo / folder / name)
    return seconds


def _measure(lab, folder, tag, finish, check):
    """Seconds for one, seconds for four at once, and the bytes that each takes beyond the caches."""
    one = statistics.median(_make(lab, folder, [f"{tag}{run}"], finish, check) for run in range(5))
    four = statistics.median(
        _make(lab, folder, [f"{tag}{run}-{n}" for n in range(4)], finish, check) for run in range(3)
    )
    trees = sorted((lab.repo / folder).glob(f"{tag}*"))
    caches = [path for path in lab.home.glob(".*") if path.is_dir()]
    rows = command(lab, "du", "-sk", *caches, *trees).decode().splitlines()[len(caches) :]
    for tree in trees:
        lab.git("worktree", "remove", "--force", tree)
    return one, four, 1024 * statistics.mean(int(row.split()[0]) for row in rows)


def ready(lab, _):
    lab.env = os.environ | lab.env  # for the user's own registries
    for settings in Path.home().glob(".npmrc"):
        shutil.copy(settings, lab.home)
    set_up(lab)
    for name, (create, install, check) in _PROJECTS.items():
        lab.new_repo(name)
        lab.sh(create)
        lab.publish()
        hand = _measure(lab, "../by-hand", name, install, check)
        lab.start()
        ours = _measure(lab, ".claude/worktrees", "detected", "crewctl wait", check)
        lab.stop()
        lab.start(f"hooks.prepare_worktree = {json.dumps(install)}")
        written = _measure(lab, ".claude/worktrees", "written", "crewctl wait", check)
        lab.stop()
        lab.daemon = None
        yield faster(f"A new worktree to ready, {name}", ours[0], hand[0])
        yield faster(f"The last of four made at once, {name}", ours[1], hand[1])
        yield (
            f"Disk for each, {name}",
            f"{ours[2] / 1e6:.1f} MB",
            f"{hand[2] / 1e6:.1f} MB",
            f"{ours[2] / hand[2]:.2f}x",
        )
        yield as_long(f"A written hook with no spare, {name}", written[0], hand[0])
