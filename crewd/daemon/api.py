"""The socket's methods. Each public method is one; `docs/protocol.md` is tested against them."""

import os
import time
from collections.abc import Callable
from typing import Annotated

import msgspec
from msgspec import Meta

from crewd import __version__
from crewd.collect import trash
from crewd.collect.observe import Depth
from crewd.conditional_hooks import sources
from crewd.conditional_hooks.format import TOOL_EVENTS
from crewd.config.roots import Roots
from crewd.daemon import forcing, noticing, preparing, report, sweeping, undoing
from crewd.daemon.agents import Agents, ToolCall
from crewd.daemon.crew import Crew
from crewd.daemon.judge import Result
from crewd.daemon.keeper import Keeper
from crewd.daemon.report import Json
from crewd.daemon.server import Path, hung_up
from crewd.git import provenance
from crewd.messages import text
from crewd.messages.errors import CrewdError, UsageError
from crewd.model import Worktree
from crewd.prepare import env_files, plan
from crewd.prepare.execute import runner_for
from crewd.store import log, pins

Seconds = Annotated[float, Meta(ge=0, le=10**9)]
_APPEARS_WITHIN, _SLIMS_WITHIN = 5, 1
_MAX_TASKS = 1000


class Api:
    def __init__(self, crew: Crew, reload: Callable[[], None]) -> None:
        self._crew = crew
        self._reload = reload
        self._agents = Agents(crew)

    def _repo(self, path: str) -> tuple[Keeper, Worktree | None]:
        keeper, worktree = noticing.lookup(self._crew, path)
        if keeper is None:
            raise CrewdError(f"{path} is not in a repo that crewd knows", "add one with `crewctl add`")
        if keeper.view is None:
            raise CrewdError("; ".join(keeper.warnings.values()) or f"{keeper.path} cannot be read")
        if worktree is None and not os.path.lexists(path):
            hint = "`crewctl restore` brings it back" if undoing.find(self._crew, path) else ""
            raise CrewdError(f"{path} does not exist", hint)
        return keeper, worktree

    def _worktree(self, path: str) -> tuple[Keeper, Worktree]:
        keeper, worktree = self._repo(path)
        if worktree is None:
            raise CrewdError(f"{path} is not in a linked worktree", "name one; `crewctl status` lists them")
        return keeper, worktree

    def ping(self) -> Json:
        return {"version": __version__, "pid": os.getpid(), "path": os.environ.get("PATH", "")}

    def status(self, path: Path | None = None, refresh: bool = False) -> Json:
        crew = self._crew
        keeper, worktree = self._repo(path) if path else (None, None)
        keepers = [keeper] if keeper else list(crew.keepers.values())
        if refresh:
            only = [worktree.id] if worktree else None
            forcing.each(keepers, lambda keeper: sweeping.sweep(crew, keeper, Depth(), act=False, only=only))
        return report.status(crew, keepers, worktree)

    def why(self, path: Path) -> Json:
        keeper, worktree = self._worktree(path)
        for result in sweeping.sweep(self._crew, keeper, Depth(everything=True), act=False, only=[worktree.id]):
            about = {"base": keeper.view and keeper.view.base.label, "auto": keeper.settings.gc.auto}
            return report.worktree(keeper, result.facts, result.decision) | about
        raise CrewdError(f"{worktree.path} has gone")

    def gc(
        self,
        paths: tuple[Path, ...] = (),
        dry_run: bool = False,
        ignore_activity: bool = False,
        from_hook: bool = False,
    ) -> Json:
        crew = self._crew
        chosen: dict[Keeper, set[str] | None] = {} if paths else dict.fromkeys(crew.keepers.values())
        for path in paths:
            keeper, worktree = self._repo(path)
            if worktree is None and path != keeper.path and Roots(keeper.settings).manages(path):
                raise CrewdError(f"{path} is not a worktree")
            ids = chosen.get(keeper, set())
            chosen[keeper] = None if worktree is None or ids is None else ids | {worktree.id}

        def sweep(keeper: Keeper) -> list[Result]:
            depth = Depth(ignore_activity)
            return forcing.force_gc(crew, keeper, chosen[keeper], depth, act=not dry_run, from_hook=from_hook)

        rows = [
            report.worktree(keeper, result.facts, result.decision)
            | {"done": result.decision.action, "trash": result.trash_id}
            for keeper, result in forcing.each(list(chosen), sweep)
        ]
        return {
            "dry_run": dry_run,
            "collected": [row for row in rows if row["done"]],
            "kept": [row for row in rows if not row["done"]],
            "warnings": report.status(crew, chosen)["warnings"],
        }

    def wait(self, path: Path, timeout: Seconds = 10**9) -> Json:
        crew, began = self._crew, time.monotonic()
        managed = any(Roots(keeper.settings).manages(path) for keeper in crew.keepers.values())
        keeper, worktree = noticing.lookup(crew, path)
        # `git worktree add` may only just have been started.
        while not worktree and managed and time.monotonic() - began < min(timeout, _APPEARS_WITHIN):
            crew.stopping.wait(0.02)
            keeper, worktree = noticing.lookup(crew, path)
        if not (keeper and worktree):
            keeper = self._worktree(path)[0] if managed else self._repo(path)[0]
            return {"path": keeper.path, "state": "skipped", "detail": "it is the main checkout", "copied": []}
        if (record := keeper.record(worktree.id)) and record.stripped and record.state == "adopted":
            preparing.ask(crew, keeper, worktree.id)
        record = preparing.wait(crew, keeper, worktree.id, timeout - (time.monotonic() - began), hung_up)
        if record is None:
            raise CrewdError(f"{worktree.path} was removed")
        return {"path": worktree.path, "paused": crew.paused} | report.preparation(record)

    def prepare(self, path: Path) -> Json:
        keeper, worktree = self._worktree(path)
        record = keeper.record(worktree.id)
        if not (record and record.managed) or worktree.fault in ("missing", "symlink"):
            why = (
                "is not a plain folder" if worktree.fault else "is outside the worktree roots, so crewd leaves it alone"
            )
            raise CrewdError(f"{worktree.path} {why}", "" if worktree.fault else "add its folder to worktree_roots")
        if worktree.id in keeper.preparing:
            preparing.wait(self._crew, keeper, worktree.id, 10**9, hung_up)
        preparing.ask(self._crew, keeper, worktree.id, vouch_for=worktree.head or "")
        return {"path": worktree.path}

    def plan(self, path: Path) -> Json:
        keeper, worktree = self._repo(path)
        view, settings = keeper.view, keeper.settings
        assert view
        tree, admin = (worktree.path, worktree.admin) if worktree else (keeper.path, view.repo.common)
        record = keeper.record(worktree.id) if worktree else None
        skip = preparing.reason_to_skip(keeper, worktree.branch if worktree else None)
        steps = [] if skip else plan.plan(tree, settings, self._crew.config.settings.defaults).steps
        head = worktree.head if worktree else None
        files = env_files.wanted(view.repo, settings, tree, admin)
        return {
            "path": tree,
            "workdir": os.path.normpath(os.path.join(tree, settings.workdir)),
            "files": [
                {"path": file, "present": bool(worktree) and os.path.lexists(f"{tree}/{file}")} for file in files
            ],
            "commands": [{"layer": s.layer, "command": s.command, "runner": runner_for(s, settings)} for s in steps],
            "skipped": f"prepareWorktree skipped: {skip}" if skip else None,
            "held": bool(
                head and provenance.foreign_commits(view.repo, view.base, head, record.released if record else "")
            ),
        }

    def task(self, path: Path, branch: str, skip: bool) -> Json:
        keeper = noticing.lookup(self._crew, path)[0]
        if keeper is None and len(self._crew.keepers) == 1:
            [keeper] = self._crew.keepers.values()
        keeper = keeper or self._repo(path)[0]
        if not 0 < len(branch) <= 1000:
            raise UsageError("a branch's name has 1 to 1,000 characters")
        with keeper.records.editing() as memory:
            memory.tasks.pop(branch, None)
            memory.tasks = dict(list((memory.tasks | {branch: skip}).items())[-_MAX_TASKS:])
        return {"repo": keeper.path, "branch": branch, "skip": skip}

    def trash(self) -> Json:
        undoing.find(self._crew)
        self._crew.janitor.wait_for_slimming(_SLIMS_WITHIN)  # only then is it known what an entry holds

        def keep_for(repo_path: str) -> float:
            keeper = self._crew.keepers.get(repo_path)
            return (keeper.settings if keeper else self._crew.config.settings.defaults).gc.keep_trash

        return {"entries": [report.trash_entry(e, keep_for(e.repo.path)) for e in self._crew.janitor.entries()]}

    def empty_trash(self, ids: tuple[str, ...]) -> Json:
        entries = [entry for entry in self._crew.janitor.entries() if entry.id in ids]
        for entry in entries:
            self._crew.janitor.change(entry.id, trash.empty)
            log.info("trash entry emptied", worktree=entry.path, trash=entry.id)
        return {"emptied": [entry.id for entry in entries]}

    def restore(self, path: Path, id: str = "") -> Json:
        keeper, worktree = noticing.lookup(self._crew, path)
        if keeper and worktree and (record := keeper.record(worktree.id)) and record.stripped and worktree.path == path:
            pins.place(worktree.id)
            preparing.ask(self._crew, keeper, worktree.id)
            return {"path": worktree.path, "branch": worktree.branch}
        if (entry := undoing.find(self._crew, id, path)) is None:
            raise CrewdError(f"nothing in the trash is called {id or path}", "`crewctl trash` lists what is there")
        undoing.undo(self._crew, entry)
        return {"path": entry.path, "branch": entry.branch.name if entry.branch else None}

    def pin(self, path: Path, pinned: bool) -> Json:
        keeper, worktree = self._worktree(path)
        with keeper.sweep_lock:  # so that it holds by the time this returns
            if not os.path.isdir(worktree.admin):
                raise CrewdError(f"{worktree.path} was collected just now", "`crewctl restore` brings it back, pinned")
            pins.place(worktree.id) if pinned else pins.lift(worktree.id)
        log.info("worktree pinned" if pinned else "worktree unpinned", worktree=worktree.path)
        self._crew.sweeps.add(keeper.path)
        return {"path": worktree.path, "pinned": pinned}

    def pause(self, paused: bool) -> Json:
        crew = self._crew
        pins.place(pins.PAUSE) if paused else pins.lift(pins.PAUSE)
        log.info("paused" if paused else "resumed")
        for path, keeper in crew.keepers.items():
            with keeper.sweep_lock:
                crew.sweeps.add(path)
                crew.refills.add(path)
        return {"paused": paused}

    def reload(self) -> Json:
        self._reload()
        return {"repos": list(self._crew.keepers)}

    def conditional_hooks(self, path: Path) -> Json:
        crew = self._crew
        keeper = noticing.lookup(crew, path)[0]
        loaded = sources.load(crew.config, keeper.path if keeper else None)
        active = [hook.definition.name for hook in loaded.active()]
        return {
            "sources": msgspec.to_builtins(loaded.sources),
            "active": active,
            "disabled": sorted(loaded.hooks.keys() - set(active)),
            "warnings": loaded.warnings,
        }

    def arrive(self, path: Path, timeout: Seconds = 570) -> Json:
        return {"advice": self._agents.arrive(path, timeout, hung_up)}

    def tool_called(
        self,
        path: Path,
        tool: str,
        events: tuple[str, ...] = TOOL_EVENTS,
        id: str = "",
        command: str | None = None,
        failed: bool = False,
    ) -> Json:
        if unknown := set(events) - set(TOOL_EVENTS):
            raise UsageError(f"unknown event {text.some(sorted(unknown))[:80]}", f"send {' or '.join(TOOL_EVENTS)}")
        return msgspec.structs.asdict(
            self._agents.tool_called(ToolCall(path, events or TOOL_EVENTS, id, tool, command, failed))
        )
