"""Choosing a runner that works on this machine."""

import contextlib
import sys
import threading
from collections.abc import Iterable

from crewd.config.schema import RepoSettings
from crewd.messages.errors import CrewdError
from crewd.runners import bubblewrap, host, landlock, safehouse, sdx, seatbelt, trial
from crewd.runners.request import Runner

RUNNERS: dict[str, Runner] = {
    "bubblewrap": bubblewrap,
    "landlock": landlock,
    "seatbelt": seatbelt,
    "safehouse": safehouse,
    "sdx": sdx,
    "none": host,
}
AUTO = ("seatbelt", "safehouse") if sys.platform == "darwin" else ("bubblewrap", "landlock")
_passed: set[tuple[str, str]] = set()
"""Each runner that has passed its trial, with the name of the sandbox if that matters."""
_one_trial_at_a_time = threading.Lock()


def obstacle(name: str, settings: RepoSettings | None = None) -> str:
    """Why the runner cannot be used, or "". A failed trial is repeated, so that a fix needs no restart.

    A runner with its own mounts can be tried only in a repo. Without `settings`, it need only be installed.
    """
    runner = RUNNERS[name]
    repo = settings if runner.FILES == "own mounts" else None
    key = name, repo.sandbox.name if repo else ""
    if key in _passed or runner.FILES == "all":
        return ""
    with _one_trial_at_a_time:
        if key in _passed:
            return ""
        if missing := runner.obstacle():
            return missing
        if (repo or runner.FILES == "grants") and (failure := trial.failure(runner, repo)):
            return f"{name} failed its trial: {failure}"
        _passed.add(key)
    return ""


def choose(name: str, settings: RepoSettings | None = None) -> str:
    candidates = AUTO if name == "auto" else (name,)
    obstacles = []
    for candidate in sorted(candidates, key=lambda candidate: (candidate, "") not in _passed):
        if not (found := obstacle(candidate, settings)):
            return candidate
        obstacles.append(found)
    raise CrewdError(f"no usable sandbox: {'; '.join(obstacles)}", 'or set runner = "none" to run hooks unconfined')


def try_ahead(repos: Iterable[RepoSettings]) -> None:
    """So that the first worktree need not wait for its runner's trial."""
    for name in {settings.runner for settings in repos}:
        with contextlib.suppress(CrewdError):  # that worktree will report it
            choose(name)
