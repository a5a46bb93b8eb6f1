"""Gathering the facts that `decide` needs, at no more cost than the decision calls for."""

import os
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

from msgspec import Struct, structs

from crewd.collect import decide, inspection, presence
from crewd.collect.decide import Facts
from crewd.collect.inspection import Inspection
from crewd.collect.survey import git_activity
from crewd.config.schema import Gc
from crewd.files import paths
from crewd.messages.errors import CrewdError
from crewd.model import Merge, Reason, Repo, Worktree

WORKERS = min(8, (os.cpu_count() or 1) + 1)
_TRUSTED_FOR = 3600
_A_FEW = 8


class Depth(Struct, frozen=True):
    ignore_activity: bool = False
    everything: bool = False
    """Find every reason afresh, even for a worktree that plainly stays."""
    background: bool = False
    """Nobody is waiting for the answer."""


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


def glance(worktree: Worktree, merge: Merge, guards: tuple[Reason, ...]) -> Facts:
    return Facts(worktree, merge, git_activity(worktree.admin), guards)


class Observer:
    """Remembers inspections, so that git is asked again only when a file has changed."""

    def __init__(self, repo: Repo) -> None:
        self._repo = repo
        self._remembered: dict[str, _Remembered] = {}
        self.behind = False
        """Whether the last look left some worktrees' files to a background pass."""

    def keep_only(self, ids: set[str]) -> None:
        self._remembered = {id: item for id, item in self._remembered.items() if id in ids}

    def inspection(self, worktree: Worktree) -> Inspection:
        return self._remembered[worktree.id].inspection

    def deepen(self, glances: list[Facts], gc: Gc, depth: Depth, wanted: Callable[[], bool] = bool) -> list[Facts]:
        """The same facts, completed for each worktree that something could happen to.

        A merged worktree that git was used in lately stays whatever its files say, so they only add to its report.
        When many are like that, a client is not made to wait for them: the background pass looks, until `wanted`.
        """
        now = time.time()
        lookable = [f for f in glances if not f.worktree.fault and f.worktree.checked_out]
        managed = [f for f in lookable if all(guard.code != "unmanaged" for guard in f.guards)]
        ripe = [f for f in managed if decide.ripe(f, gc, now, ignore_activity=depth.ignore_activity)]
        needed = {facts.worktree.id for facts in (lookable if depth.everything else ripe)}
        chosen = [f for f in lookable if f.worktree.id in needed]
        extra = [f for f in managed if f.merge.state == "merged" and f.worktree.id not in needed]
        self.behind = len(extra) > _A_FEW and not depth.background
        if not chosen and not extra:
            return glances
        thrifty = not depth.everything and (depth.background or len(chosen + extra) > _A_FEW)
        # Before any git command of ours is in there.
        trees = [facts.worktree.path for facts in chosen + extra]
        occupants = presence.occupants(trees, for_show=depth.background and not needed)
        rules = [f"{self._repo.common}/{name}" for name in ("config", "info/exclude")]
        rules += [f"{paths.home()}/.gitconfig", f"{paths.xdg('XDG_CONFIG_HOME', '.config')}/git/ignore"]
        context = (int(time.monotonic() // _TRUSTED_FOR), *_stamps(rules))

        def complete(facts: Facts) -> Facts:
            worktree = facts.worktree
            if occupant := occupants.get(worktree.path):
                facts = structs.replace(facts, guards=(*facts.guards, occupant))
            earlier = self._remembered.get(worktree.id)
            # A waiting client is about to make a first look itself.
            if (earlier is None and wanted()) or (worktree.id not in needed and (self.behind or wanted())):
                self.behind = True
                return _completed(facts, earlier.inspection, inspected=False) if earlier else facts
            if earlier and (depth.everything or earlier.context != (*context, worktree.head, worktree.path)):
                earlier = None
            try:
                if (
                    earlier
                    and thrifty
                    and earlier.inspection.dirty
                    and earlier.dirt == _dirt(worktree, earlier.inspection)
                ):
                    return _completed(facts, earlier.inspection, inspected=False)
                found = self._inspect(facts, gc, depth, earlier.inspection if earlier else None)
            except (CrewdError, OSError) as error:
                return structs.replace(facts, guards=(*facts.guards, Reason("unknown", str(error))))
            key = (*context, worktree.head, worktree.path)
            self._remembered[worktree.id] = _Remembered(found, key, _dirt(worktree, found))
            return _completed(facts, found, inspected=found.thorough)

        chosen += sorted(extra, key=lambda facts: facts.worktree.id in self._remembered)
        # Threads pay only while git is being waited for; for walks alone they fight over the interpreter.
        new = [
            f for f in chosen if f.worktree.id not in self._remembered and (f.worktree.id in needed or not self.behind)
        ]
        with ThreadPoolExecutor(WORKERS) as pool:
            completed = {facts.worktree.id: facts for facts in (pool.map if len(new) > 1 else map)(complete, chosen)}
        return [completed.get(facts.worktree.id, facts) for facts in glances]

    def _inspect(self, facts: Facts, gc: Gc, depth: Depth, earlier: Inspection | None) -> Inspection:
        seen = inspection.surveys(facts.worktree.path, facts.worktree.admin)
        timed = structs.replace(facts, activity=max(facts.activity, seen[0].newest))
        thorough = depth.everything or bool(decide.ripe(timed, gc, time.time(), ignore_activity=depth.ignore_activity))
        # What keeps a submodule can change outside the worktree, by a push or a fetch.
        if earlier and (earlier.files, earlier.admin) == seen and earlier.thorough >= thorough and not seen[1].repos:
            return earlier
        return inspection.inspect(self._repo, facts.worktree, seen, thorough=thorough)


def _dirt(worktree: Worktree, found: Inspection) -> tuple[object, ...]:
    """While these stay as they are, a dirty worktree is still dirty."""
    files = [f"{worktree.admin}/index", *(f"{worktree.path}/{path}" for path in found.dirty[:20])]
    return _stamps(files) if found.dirty else ()


def _completed(facts: Facts, found: Inspection, *, inspected: bool) -> Facts:
    activity = max(facts.activity, found.files.newest)
    return Facts(
        facts.worktree, facts.merge, activity, facts.guards + found.reasons, inspected, bool(found.files.caches)
    )
