"""Choosing a runner that works on this machine."""

import sys

from crewd.messages.errors import CrewdError
from crewd.runners import bubblewrap, host, landlock, safehouse, sdx
from crewd.runners.request import Runner

RUNNERS: dict[str, Runner] = {
    "bubblewrap": bubblewrap,
    "landlock": landlock,
    "safehouse": safehouse,
    "sdx": sdx,
    "none": host,
}
_AUTO = ("safehouse",) if sys.platform == "darwin" else ("bubblewrap", "landlock")
_working: set[str] = set()


def choose(name: str) -> str:
    """A failed probe is repeated next time, so that a fix takes effect without a restart."""
    candidates = _AUTO if name == "auto" else (name,)
    obstacles = []
    for candidate in sorted(candidates, key=lambda candidate: candidate not in _working):
        if candidate in _working or not (obstacle := RUNNERS[candidate].obstacle()):
            _working.add(candidate)
            return candidate
        obstacles.append(obstacle)
    raise CrewdError(f"no usable sandbox: {'; '.join(obstacles)}", 'or set runner = "none" to run hooks unconfined')
