"""The socket's methods. Each public method is one; `docs/protocol.md` is tested against them."""

import os
import threading
import time
from typing import Annotated

from msgspec import Meta

from crewd import __version__
from crewd.collect import eviction, listing
from crewd.collect.decide import CLEAN_OLDER_THAN, Intent
from crewd.conditional_hooks import sources
from crewd.conditional_hooks.format import TOOL_EVENTS
from crewd.conditional_hooks.tool_calls import ToolCall
from crewd.daemon.registry import Registry
from crewd.daemon.repo.lifecycle import preparations, removals, trash, watching
from crewd.daemon.rpc import agents, report, sweeps
from crewd.daemon.rpc.targets import Targets
from crewd.git import locate
from crewd.messages.errors import CrewdError, UsageError
from crewd.messages.text import shell_word
from crewd.model import hook_variables
from crewd.prepare import preview, staleness
from crewd.store import log, pins
from crewd.wire import replies
from crewd.wire.requests import Path, Seconds

_SLIMS_WITHIN = 1


class Handlers:
    def __init__(self, registry: Registry, out_of_time: threading.Event) -> None:
        self._registry, self._targets = registry, Targets(registry)
        self._agents = agents.Agents(registry, out_of_time)

    def ping(self) -> replies.Ping:
        return {"version": __version__, "pid": os.getpid(), "path": os.environ.get("PATH", "")}

    def status(self, path: Path | None = None, refresh: bool = False) -> replies.Status:
        controller, tree = self._targets.repo(path) if path else (None, None)
        controllers = [controller] if controller else self._registry.watched()
        if refresh:
            sweeps.in_each(dict.fromkeys(controllers, frozenset([tree.worktree.id]) if tree else None), sweeps.judge)
        return report.status(self._registry, controllers, tree.worktree.id if tree else None)

    def why(self, path: Path) -> replies.Why:
        controller, tree = self._targets.worktree(path)
        for judged, decision in sweeps.judge(controller, frozenset([tree.worktree.id])):
            view, auto = controller.snapshot.view, controller.snapshot.settings.gc.auto
            base = view.base.label if view else None
            return replies.Why(**report.worktree(controller, judged, decision), base=base, auto=auto)
        raise CrewdError(f"{tree.worktree.path} has gone")

    def gc(
        self,
        paths: tuple[Path, ...] = (),
        dry_run: bool = False,
        ignore_activity: bool = False,
        from_hook: bool = False,
    ) -> replies.Sweep:
        chosen, intent = self._targets.choose(paths), Intent(ignore_activity=ignore_activity)
        if dry_run:
            rows = sweeps.in_each(chosen, lambda repo, ids: sweeps.dry_run(repo, ids, intent))
        else:
            rows = sweeps.in_each(chosen, lambda repo, ids: sweeps.force_gc(repo, ids, intent, from_hook=from_hook))
        collected, kept = [row for row in rows if row["done"]], [row for row in rows if not row["done"]]
        warnings = report.warnings(self._registry, list(chosen))
        return {"dry_run": dry_run, "collected": collected, "kept": kept, "warnings": warnings}

    def done(
        self,
        paths: Annotated[tuple[Path, ...], Meta(min_length=1)],
        stop: bool = False,
        own_pids: tuple[int, ...] = (),
        older_than: Seconds | None = None,
        from_hook: bool = False,
    ) -> replies.Done:
        if older_than is not None:  # something else may have collected one since `clean` made its plan
            paths = tuple(filter(os.path.lexists, paths))
        chosen = self._targets.choose(paths, worktrees_only=True) if paths else {}
        intent, stopped = Intent(retire=True, older_than=older_than, own_pids=own_pids), {}
        for tree, decision in sweeps.in_each(chosen if stop else {}, lambda repo, ids: sweeps.judge(repo, ids, intent)):
            if {reason.code for reason in decision.reasons} == {"in_use"}:  # else they would be ended for nothing
                stopped[tree.worktree.id] = eviction.stop_everything_in(tree.worktree.path, own_pids)
        swept = sweeps.in_each(chosen, lambda repo, ids: sweeps.carry_out(repo, ids, intent, from_hook=from_hook))
        judged = {row["id"] for row in swept}
        for controller, ids in chosen.items():
            if any(id in controller.snapshot.trees and id not in judged for id in ids or ()):
                raise CrewdError(f"{controller.path} cannot be swept", "`crewctl status` says why")
        rows = [replies.Retired(**row, stopped=stopped.get(row["id"], [])) for row in swept]
        return {"collected": [row for row in rows if row["done"]], "kept": [row for row in rows if not row["done"]]}

    def clean(
        self, paths: tuple[Path, ...] = (), older_than: Seconds = CLEAN_OLDER_THAN, own_pids: tuple[int, ...] = ()
    ) -> replies.Clean:
        chosen, intent = self._targets.choose(paths), Intent(retire=True, older_than=older_than, own_pids=own_pids)
        rows = sweeps.in_each(chosen, lambda repo, ids: sweeps.plan_clean(repo, ids, intent))
        return listing.plan_of_clean(rows, report.warnings(self._registry, list(chosen)))

    def wait(self, path: Path, timeout: Seconds = 10**9) -> replies.Waited:
        began = time.monotonic()
        controller, tree = self._targets.soon(path, timeout)
        paused = controller.world().paused
        if tree is None:
            state, variables = listing.skipped("it is the main checkout"), hook_variables(controller.path)
            return replies.Waited(**state, path=controller.path, paused=paused, variables=variables)
        agents.need(controller, tree, by_agent=False)
        latest = agents.until_prepared(controller, tree.worktree.id, timeout - (time.monotonic() - began))
        if latest is None:
            raise CrewdError(f"{tree.worktree.path} was removed")
        state = listing.preparation(latest.record, staleness.changed_lockfiles(latest.worktree))
        variables = latest.variables(controller.path)
        return replies.Waited(**state, path=latest.record.path, paused=paused, variables=variables)

    def prepare(self, path: Path) -> replies.Queued:
        controller, tree = self._targets.worktree(path)
        if tree.worktree.fault in ("missing", "symlink"):
            raise CrewdError(f"{tree.worktree.path} is not a plain folder")
        if not tree.record.managed:
            cause = f"{tree.worktree.path} is outside the worktree roots, so crewd leaves it alone"
            root = shell_word(os.path.dirname(tree.worktree.path))
            raise CrewdError(cause, f"`crewctl add {shell_word(controller.path)} --root {root}` takes it in")
        if tree.record.phase == "running":
            agents.until_prepared(controller, tree.worktree.id, 10**9)
        controller.send(preparations.request, tree.worktree.id, tree.worktree.head)
        return {"path": tree.worktree.path}

    def plan(self, path: Path) -> replies.Plan:
        controller, tree = self._targets.repo(path)
        snapshot, defaults = controller.snapshot, self._registry.in_force.config.settings.defaults
        assert snapshot.view
        record = tree.record if tree else None
        return preview.preview(snapshot.view, snapshot.settings, defaults, record, snapshot.memory.tasks)

    def task(self, path: Path, branch: str, skip: bool) -> replies.Task:
        if not 0 < len(branch) <= 1000:
            raise UsageError("a branch's name has 1 to 1,000 characters")
        watched = self._registry.watched()
        means_the_only_repo = len(watched) == 1 and locate.checkout_around(path) is None
        controller = self._targets.repo(watched[0].path if means_the_only_repo else path)[0]
        controller.send(preparations.set_task, branch, skip)
        return {"repo": controller.path, "branch": branch, "skip": skip}

    def trash(self) -> replies.Trash:
        deadline = time.monotonic() + _SLIMS_WITHIN  # only then is it known what an entry holds
        for controller in {controller for controller, _ in self._targets.entries()}:
            controller.wait_for(trash.is_slim, deadline - time.monotonic())
        found = self._targets.entries()
        return {"entries": [listing.trash_entry(entry, each.snapshot.settings.gc) for each, entry in found]}

    def empty_trash(self, ids: tuple[str, ...]) -> replies.Emptied:
        chosen = [(controller, entry) for controller, entry in self._targets.entries() if entry.id in ids]
        for controller, entry in chosen:
            controller.ask_of_entry(entry.id, "empty")
        return {"emptied": [entry.id for _, entry in chosen]}

    def restore(self, path: Path, id: str = "") -> replies.Restored:
        controller, tree = self._targets.lookup(path)
        if controller and tree and tree.record.phase == "stripped" and tree.worktree.path == path:
            pins.place(tree.worktree.id)
            agents.need(controller, tree, by_agent=False)
            return {"path": path, "branch": tree.worktree.branch, "missing": []}
        for controller, entry in reversed(self._targets.entries()):
            if id == entry.id or path == entry.path:
                restored = controller.ask_of_entry(entry.id, "restore")
                controller.have_done("read")
                return {"path": entry.path, "branch": restored.worktree.branch, "missing": restored.missing}
        raise CrewdError(f"nothing in the trash is called {id or path}", "`crewctl trash` lists what is there")

    def pin(self, path: Path, pinned: bool) -> replies.Pinned:
        controller, tree = self._targets.worktree(path)
        (pins.place if pinned else pins.lift)(tree.worktree.id)
        controller.send(removals.call_off, tree.worktree.id)
        controller.wish("sweep")
        controller.wait_for(removals.nothing_is_moving, None)  # so that it holds by the time this returns
        if tree.worktree.id not in controller.snapshot.trees:
            hint = f"`crewctl restore {shell_word(tree.worktree.path)}` brings it back, pinned"
            raise CrewdError(f"{tree.worktree.path} was collected just now", hint)
        log.info("worktree pinned" if pinned else "worktree unpinned", worktree=tree.worktree.path)
        return {"path": tree.worktree.path, "pinned": pinned}

    def pause(self, paused: bool) -> replies.Paused:
        (pins.place if paused else pins.lift)(pins.PAUSE)
        log.info("paused" if paused else "resumed")
        for controller in self._registry.watched():
            controller.send(watching.look_again)
        for controller in self._registry.watched() if paused else ():
            controller.wait_for(removals.nothing_is_moving, None)
        return {"paused": paused}

    def reload(self) -> replies.Reloaded:
        self._registry.reload()
        for controller in self._registry.watched():
            controller.have_done("read")
        return {"repos": [controller.path for controller in self._registry.watched()]}

    def conditional_hooks(self, path: Path) -> replies.ConditionalHooks:
        controller = self._targets.lookup(path)[0]
        return sources.load(self._registry.in_force.config, controller.path if controller else None).describe()

    def arrive(self, path: Path, timeout: Seconds = 570, session: str = "", prompt: bool = False) -> replies.Arrived:
        return {"advice": self._agents.arrive(path, timeout, session[:200], prompt=prompt)}

    def tool_called(
        self,
        path: Path,
        tool: str,
        events: tuple[str, ...] = TOOL_EVENTS,
        id: str = "",
        command: str | None = None,
        failed: bool = False,
    ) -> replies.HookOutput:
        return self._agents.tool_called(ToolCall(path, events or TOOL_EVENTS, id, tool, command, failed))
