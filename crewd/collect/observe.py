"""Gathering the facts that `decide` needs, at no more cost than the decision calls for."""

import os
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

from msgspec import Struct, structs

from crewd import paths
from crewd.collect import decide, inspection, presence
from crewd.collect.decide import Facts
from crewd.collect.inspection import Inspection
from crewd.collect.survey import git_activity
from crewd.config.schema import Gc
from crewd.errors import CrewdError
from crewd.model import Activity, Merge, Reason, Repo, Worktree

WORKERS = min(8, (os.cpu_count() or 1) + 1)
_TRUSTED_FOR = 3600


class Depth(Struct, frozen=True):
    ignore_activity: bool = False
    everything: bool = False
    """Find every reason afresh, even for a worktree that plainly stays."""
    background: bool = False
    """Nobody is asking, so a worktree that is still dirty need not be walked again."""


class _Remembered(Struct, frozen=True):
    inspection: Inspection
    context: tuple[object, ...]
    dirt: tuple[object, ...]


def _stamps(files: Sequence[str]) -> tuple[object, ...]:
    stamps: list[object] = []
    for file in files:
        try:
            stamps.append(os.lstat(file).st_ctime_ns)
        except OSError:
            stamps.append(None)
    return tuple(stamps)


def glance(worktree: Worktree, merge: Merge, guards: tuple[Reason, ...], known: Activity) -> Facts:
    return Facts(worktree, merge, max(git_activity(worktree.admin), known), guards)


class Observer:
    """Remembers inspections, so that git is asked again only when a file has changed."""

    def __init__(self, repo: Repo) -> None:
        self._repo = repo
        self._remembered: dict[str, _Remembered] = {}

    def keep_only(self, ids: set[str]) -> None:
        self._remembered = {id: item for id, item in self._remembered.items() if id in ids}

    def inspection(self, worktree: Worktree) -> Inspection:
        return self._remembered[worktree.id].inspection

    def deepen(self, glances: list[Facts], gc: Gc, depth: Depth, give_up: Callable[[], bool] = bool) -> list[Facts]:
        """The same facts, completed for each worktree that something could happen to."""
        now = time.time()

        def matters(facts: Facts) -> bool:
            if facts.worktree.fault or not facts.worktree.checked_out:
                return False
            if depth.everything:
                return True
            managed = all(guard.code != "unmanaged" for guard in facts.guards)
            due = decide.ripe(facts, gc, now, ignore_activity=depth.ignore_activity)
            return managed and (facts.merge.state == "merged" or due is not None)

        chosen = [facts for facts in glances if matters(facts)]
        if not chosen:
            return glances
        # Before any git command of ours is in there.
        occupants = presence.occupants([facts.worktree.path for facts in chosen])
        rules = [f"{self._repo.common}/{name}" for name in ("config", "info/exclude")]
        rules += [f"{paths.home()}/.gitconfig", f"{paths.xdg('XDG_CONFIG_HOME', '.config')}/git/ignore"]
        context = (int(time.monotonic() // _TRUSTED_FOR), *_stamps(rules))

        def complete(facts: Facts) -> Facts:
            if give_up():
                return facts
            if occupant := occupants.get(facts.worktree.path):
                facts = structs.replace(facts, guards=(*facts.guards, occupant))
            try:
                return self._inspected(facts, gc, depth, (*context, facts.worktree.head, facts.worktree.path))
            except (CrewdError, OSError) as error:
                return structs.replace(facts, guards=(*facts.guards, Reason("unknown", str(error))))

        with ThreadPoolExecutor(WORKERS) as pool:
            completed = {facts.worktree.id: facts for facts in pool.map(complete, chosen)}
        return [completed.get(facts.worktree.id, facts) for facts in glances]

    def _inspected(self, facts: Facts, gc: Gc, depth: Depth, context: tuple[object, ...]) -> Facts:
        worktree = facts.worktree

        def dirt(found: Inspection) -> tuple[object, ...]:
            return _stamps([f"{worktree.admin}/index", *(f"{worktree.path}/{path}" for path in found.dirty[:20])])

        earlier = self._remembered.get(worktree.id)
        found = earlier.inspection if earlier and earlier.context == context and not depth.everything else None
        if not (earlier and found and depth.background and found.dirty and earlier.dirt == dirt(found)):
            seen = inspection.surveys(worktree.path, worktree.admin)
            timed = structs.replace(facts, activity=max(facts.activity, seen[0].newest))
            going = decide.ripe(timed, gc, time.time(), ignore_activity=depth.ignore_activity) is not None
            thorough = depth.everything or going
            unchanged = found is not None and (found.files, found.admin) == seen
            # What keeps a submodule can change outside the worktree, by a push or a fetch.
            if found is None or not unchanged or thorough > found.thorough or seen[1].repos:
                found = inspection.inspect(self._repo, worktree, seen, thorough=thorough)
                self._remembered[worktree.id] = _Remembered(found, context, dirt(found))
        assert found is not None
        activity = max(facts.activity, found.files.newest)
        guards = facts.guards + found.reasons
        return Facts(worktree, facts.merge, activity, guards, found.thorough, bool(found.files.caches))
