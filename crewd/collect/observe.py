"""Gathering the facts that `decide` needs. Nothing here judges them."""

import math
import os
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

from msgspec import Struct, structs

from crewd.collect import inspection, presence, untouched
from crewd.collect.decide import Facts
from crewd.collect.guards import Guards
from crewd.collect.inspection import Inspection
from crewd.collect.survey import git_activity
from crewd.collect.untouched import Surveyed
from crewd.config.schema import RepoSettings
from crewd.files import paths
from crewd.git import unpushed
from crewd.git.base import Base
from crewd.git.reader import reading
from crewd.git.verdicts import Verdicts
from crewd.git.view import View, read_view
from crewd.messages.errors import CrewdError
from crewd.model import Activity, Merge, Reason, Repo, Worktree
from crewd.store.records import Record

WORKERS = min(8, (os.cpu_count() or 1) + 1)
_TRUSTED_FOR = 86400
"""What git says can depend on files that crewd does not know of, such as a filter's, so it is asked this often."""
_REREAD_AT_LEAST_EVERY = 3600


class Focus(Struct, frozen=True):
    """Which worktrees to look at, by id, and how closely."""

    only: frozenset[str] | None = None
    check: frozenset[str] | None = None
    """These (None: all) get every guard, and so can be acted on."""
    reread: frozenset[str] = frozenset()
    """These have their files read. So does any other that git has changed since the last time."""
    own_pids: tuple[int, ...] = ()
    """Processes that do not count as being in a worktree."""
    asked_at: float = math.inf
    """Files that have been read since then are fresh enough."""

    def checks(self, facts: Facts) -> bool:
        return self.check is None or facts.worktree.id in self.check


_EVERYTHING = Focus()


class _Remembered(Struct, frozen=True):
    inspection: Inspection
    read_at: float
    worktree: Worktree
    rules: tuple[int, ...]


def guards_for(view: View, settings: RepoSettings) -> Guards:
    everyone = list(view.worktrees.values())
    return Guards(settings, view.base, everyone, [view.main_branch, *(other.branch for other in everyone)])


def is_outdated(facts: Facts | None, now: float, interval: float) -> bool:
    """Files in use are read at each timed pass. The longer they have been idle, the less often."""
    if facts is None:
        return True
    patience = min(_REREAD_AT_LEAST_EVERY, (now - facts.activity.at) / 4)
    return abs(now - facts.files_read_at) >= max(patience, 0.9 * interval)


class Observer:
    """Remembers verdicts and inspections, so that git is asked again only when something has changed."""

    def __init__(self, repo: Repo) -> None:
        self._repo = repo
        self._verdicts = Verdicts(repo)
        self._remembered: dict[str, _Remembered] = {}
        self._seen_as: dict[str, tuple[Worktree, Merge, Activity]] = {}
        """What git said when its files were last read."""
        self._unpushed: dict[str, int] = {}

    def look(
        self,
        view: View,
        guards: Guards,
        records: Mapping[str, Record],
        focus: Focus = _EVERYTHING,
        trial_base: Base | None = None,
    ) -> list[Facts]:
        """Verdicts against a `trial_base` are not remembered."""
        everyone = list(view.worktrees.values())
        ids = {worktree.id for worktree in everyone}
        self._remembered = {id: item for id, item in self._remembered.items() if id in ids}
        self._seen_as = {id: item for id, item in self._seen_as.items() if id in ids}
        self._verdicts.keep_only(ids)
        chosen = [worktree for worktree in everyone if focus.only is None or worktree.id in focus.only]
        prover = self
        if trial_base and trial_base != view.base:
            view, prover = structs.replace(view, base=trial_base), Observer(self._repo)
        focus = structs.replace(focus, asked_at=min(focus.asked_at, time.time()))
        activity = {worktree.id: git_activity(worktree.admin) for worktree in chosen}  # before any file is read
        if unread := [worktree for worktree in chosen if _is_readable(worktree) and worktree.id not in self._seen_as]:
            with ThreadPoolExecutor(1) as pool:  # their first proof is long, and would leave the other cores idle
                pool.submit(self._read_all, unread, focus.asked_at)
                merges = prover.merges(view, chosen, records)
        else:
            merges = prover.merges(view, chosen, records)
        glances = [Facts(tree, merges[tree.id], activity[tree.id], guards.of(tree)) for tree in chosen]
        found = self.complete(glances, focus)
        heads = set(filter(None, map(_unmerged_head, found)))
        counts = self._unpushed
        if focus.check is None or focus.check or focus.reread or not heads <= counts.keys():
            counts = unpushed.counts(self._repo.common, heads, view.base.commits)
            self._unpushed = counts if focus.only is None else self._unpushed | counts
        return [structs.replace(facts, unpushed=counts.get(_unmerged_head(facts), 0)) for facts in found]

    def merges(self, view: View, worktrees: Sequence[Worktree], records: Mapping[str, Record]) -> dict[str, Merge]:
        """Unlike `look`, this may be called from any thread."""
        known = [(worktree, records[worktree.id]) for worktree in worktrees if worktree.id in records]
        once_unmerged = {worktree.id for worktree, record in known if record.unmerged_head == worktree.head}
        once_empty = {worktree.id for worktree, record in known if record.empty_head == worktree.head}
        with reading(self._repo) as reader:
            return self._verdicts.of(reader, view.base, worktrees, once_unmerged, once_empty)

    def complete_partial_clone(self, base_setting: str, records: Mapping[str, Record]) -> None:
        """Sweeps stay off the network. Running the same proof here, online, fetches just the objects that it reads."""
        with reading(self._repo) as reader:
            if not any(key.endswith((".promisor", ".partialclone")) for key in reader.config):
                return
        view = read_view(self._repo, base_setting)
        merges = self.merges(view, list(view.worktrees.values()), records)
        unknown = [worktree for worktree in view.worktrees.values() if merges[worktree.id].state == "unknown"]
        with reading(self._repo, online=True) as reader:
            Verdicts(self._repo, online=True).of(reader, view.base, unknown)

    def inspection(self, worktree: Worktree) -> Inspection:
        return self._remembered[worktree.id].inspection

    def complete(self, glances: Sequence[Facts], focus: Focus) -> list[Facts]:
        """Add what the files say."""
        readable = [facts for facts in glances if _is_readable(facts.worktree)]
        to_read = [f for f in readable if focus.checks(f) or f.worktree.id in focus.reread or self._has_changed(f)]
        to_check = {f.worktree.path for f in to_read if focus.checks(f) or f.merge.state == "merged"}
        occupants = presence.occupants(to_check, leave_out=focus.own_pids)  # before our own git is in there
        failures = self._read_all([facts.worktree for facts in to_read], focus.asked_at)
        self._seen_as |= {f.worktree.id: (f.worktree, f.merge, f.activity) for f in to_read}
        completed = {}
        for facts in readable:
            id, path = facts.worktree.id, facts.worktree.path
            if path in occupants:
                facts = structs.replace(facts, guards=(*facts.guards, occupants[path]))
            if id in failures:
                completed[id] = structs.replace(facts, guards=(*facts.guards, Reason("unknown", failures[id])))
            else:
                completed[id] = _with_files(facts, self._remembered[id], inspected=path in to_check)
        return [completed.get(facts.worktree.id, facts) for facts in glances]

    def _has_changed(self, facts: Facts) -> bool:
        id = facts.worktree.id
        return id not in self._remembered or self._seen_as.get(id) != (facts.worktree, facts.merge, facts.activity)

    def _read_all(self, worktrees: list[Worktree], asked_at: float) -> dict[str, str]:
        """Returns why each that could not be read could not."""
        failures: dict[str, str] = {}
        worktrees = [worktree for worktree in worktrees if not self._was_read_since(worktree, asked_at)]
        rules, began_at = self._rules() if worktrees else (), time.time()
        earlier = {worktree: known for worktree in worktrees if (known := self._reusable(worktree, rules))}
        surveyed = [
            Surveyed(tree.path, tree.admin, known.inspection.files.caches, known.read_at)
            for tree, known in earlier.items()
        ]
        unchanged = untouched.among(surveyed, WORKERS)

        def read(worktree: Worktree) -> None:
            known = earlier.get(worktree)
            try:
                if known and worktree.path in unchanged:
                    found, read_at = known.inspection, began_at
                else:
                    read_at, found = time.time(), self._inspect(worktree, known.inspection if known else None)
                self._remembered[worktree.id] = _Remembered(found, read_at, worktree, rules)
            except (CrewdError, OSError) as error:
                self._remembered.pop(worktree.id, None)
                failures[worktree.id] = str(error)

        # Threads pay only while git is being waited for; for walks alone they fight over the interpreter.
        if len(worktrees) - len(earlier) > 1:
            with ThreadPoolExecutor(WORKERS) as pool:
                list(pool.map(read, worktrees))
        else:
            for worktree in worktrees:
                read(worktree)
        return failures

    def _was_read_since(self, worktree: Worktree, moment: float) -> bool:
        known = self._remembered.get(worktree.id)
        return known is not None and known.worktree == worktree and moment <= known.read_at <= time.time()

    def _reusable(self, worktree: Worktree, rules: tuple[int, ...]) -> _Remembered | None:
        """The last inspection, if only a change to the worktree's own files could have outdated it."""
        known = self._remembered.get(worktree.id)
        if known is None or (known.rules, known.worktree) != (rules, worktree):
            return None
        # What keeps a nested repo can change elsewhere, by a push or a fetch.
        return None if known.inspection.files.repos or known.inspection.admin.repos else known

    def _inspect(self, worktree: Worktree, earlier: Inspection | None) -> Inspection:
        surveys = inspection.surveys(worktree.path, worktree.admin)
        if earlier and (earlier.files, earlier.admin) == surveys:
            return earlier
        return inspection.inspect(self._repo, worktree, surveys)

    def _rules(self) -> tuple[int, ...]:
        """Changes when what git ignores may have changed."""
        with reading(self._repo) as reader:
            settings = [item for item in reader.config.items() if item[0].startswith(("core.", "filter."))]
            own = os.path.expanduser(reader.config.get("core.excludesfile", ""))
        files = [f"{self._repo.common}/info/exclude", own or f"{paths.xdg('XDG_CONFIG_HOME', '.config')}/git/ignore"]
        stamps = (os.stat(file).st_ctime_ns for file in files if os.path.exists(file))
        return int(time.monotonic() // _TRUSTED_FOR), hash(tuple(settings)), *stamps


def _is_readable(worktree: Worktree) -> bool:
    return not worktree.fault and worktree.checked_out


def _unmerged_head(facts: Facts) -> str:
    return "" if facts.merge.state == "merged" else facts.worktree.head or ""


def _with_files(facts: Facts, remembered: _Remembered, *, inspected: bool) -> Facts:
    found = remembered.inspection
    return structs.replace(
        facts,
        activity=max(facts.activity, found.files.newest),
        guards=facts.guards + found.reasons,
        inspected=inspected,
        has_caches=bool(found.files.caches),
        files_read_at=remembered.read_at,
        uncommitted=len(found.dirty),
    )
