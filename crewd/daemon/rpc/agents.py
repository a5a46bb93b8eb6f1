"""Whoever is about to work in a worktree, or is working there: `wait`, and agents' own events."""

import os
import threading
import time

from crewd.collect import at_work
from crewd.conditional_hooks.running import Scope
from crewd.conditional_hooks.tool_calls import ToolCall, ToolCalls, is_merge_shaped
from crewd.daemon.registry import Registry
from crewd.daemon.repo.controller import Controller
from crewd.daemon.repo.lifecycle import preparations
from crewd.daemon.repo.snapshot import Snapshot
from crewd.daemon.repo.state import Tree
from crewd.daemon.rpc import server
from crewd.daemon.rpc.targets import Targets
from crewd.daemon.runtime.queue import WorkQueue
from crewd.files import paths
from crewd.messages.errors import CrewdError
from crewd.model import hook_variables
from crewd.prepare import advice, staleness
from crewd.store import pins
from crewd.store.records import TO_PREPARE
from crewd.tools import codex
from crewd.wire import replies

_LOOK_FOR_CODEX_EVERY = 300


def need(controller: Controller, tree: Tree, *, by_agent: bool) -> None:
    """Have its dependencies there and current, unless that would mean installing under an agent."""
    is_stale = bool(staleness.changed_lockfiles(tree.worktree))
    reinstall = is_stale and not at_work.someone_else(tree.worktree.path, tree.agent_seen, server.client_pid())
    controller.send(preparations.need, tree.worktree.id, by_agent=by_agent, reinstall=reinstall)


def until_prepared(controller: Controller, id: str, timeout: float) -> Tree | None:
    """The worktree once its preparation has ended or time is up; None if it has gone."""

    def is_over(snapshot: Snapshot) -> bool:
        tree = snapshot.trees.get(id)
        if not snapshot.active or tree is None or tree.worktree.fault == "missing":
            return True
        return tree.record.phase not in TO_PREPARE and tree.operation != "removing"

    deadline = time.monotonic() + timeout
    while not controller.wait_for(is_over, min(1, deadline - time.monotonic())):
        if time.monotonic() >= deadline or server.hung_up():
            break
    tree = controller.snapshot.trees.get(id)
    return tree if tree and not (tree.worktree.fault == "missing" and tree.record.phase in TO_PREPARE) else None


class Agents:
    def __init__(self, registry: Registry, out_of_time: threading.Event) -> None:
        self._registry, self._targets = registry, Targets(registry)
        self._calls, self._told = ToolCalls(out_of_time), advice.Told()
        self._resumes = WorkQueue[str]("resumes", 1, self._restore_for_codex)
        self._resumes.add("resumes")

    def _restore_for_codex(self, key: str) -> None:
        self._resumes.add(key, _LOOK_FOR_CODEX_EVERY)
        watched = filter(os.path.isdir, [codex.lock_folder()])  # or the whole home directory would stand in for it
        self._registry.shared.watchers.watch(key, watched, lambda: self._resumes.add(key))
        for folder in codex.missing_folders():
            self._restore(folder)

    def _restore(self, folder: str) -> list[str]:
        """Bring back, unpinned, the collected worktree that a session resumes in. Returns what to tell it."""
        if os.path.lexists(folder):
            return []
        for controller, entry in reversed(self._targets.entries()):
            if controller.snapshot.active and paths.within(folder, entry.path) and not os.path.lexists(entry.path):
                try:
                    return advice.on_restore(controller.ask_of_entry(entry.id, "resume").missing)
                except CrewdError as error:
                    return advice.on_failed_restore(error)
        return []

    def arrive(self, cwd: str, timeout: float, session: str, *, prompt: bool) -> list[str]:
        """Wait for the worktree that an agent is starting in. Returns what it should know.

        With `prompt`, the session may have been here before. It is then at work, and hears only what is new.
        """
        self._resumes.add("resumes")  # this may be Codex's first session
        restored = self._restore(paths.real(cwd))
        controller, tree = self._targets.lookup(cwd, discover=True)
        if not (controller and tree and tree.record.managed):
            return restored
        id, paused = tree.worktree.id, controller.world().paused
        is_at_work = prompt and not restored and self._told.knows(id, session)
        controller.send(preparations.agent_acted, id)
        if not is_at_work:
            need(controller, tree, by_agent=True)  # `tree` still has when an agent acted before this one
        tree = until_prepared(controller, id, 0 if paused and tree.record.phase == "queued" else timeout)
        snapshot, view = controller.snapshot, controller.snapshot.view
        if not (tree and view):
            return []
        merge = controller.caches.observer(view.repo).merges(view, [tree.worktree], {id: tree.record})[id]
        lines = advice.on_arrival(snapshot.settings, tree.worktree, tree.record, merge, view.base, paused=paused)
        news = self._told.only_new(id, session, lines)
        return news if is_at_work else restored + lines

    def tool_called(self, call: ToolCall) -> replies.HookOutput:
        output = replies.HookOutput(append=[], print=[], warnings=[])
        controller, tree = self._targets.lookup(call.cwd, fresh=False)
        if controller and tree:
            controller.send(preparations.agent_acted, tree.worktree.id)
            if "tool_result" in call.events:
                stale = advice.on_stale_install(tree.worktree, tree.record)
                output["append"] += self._told.only_new(tree.worktree.id, None, stale)
        if controller and call.command and is_merge_shaped(call.command):
            controller.wish("sweep")
            controller.wish("fetch")
        scope = Scope(self._registry.in_force.config, controller.snapshot.settings if controller else None)
        if pins.PAUSE in pins.current() or not scope.hooks(*call.events):
            self._calls.remember(call)
            return output
        controller, tree = self._targets.lookup(call.cwd)
        variables = hook_variables(controller.path if controller else "")
        if controller:
            scope = Scope(scope.config, controller.snapshot.settings, controller.snapshot.records())
            variables = tree.variables(controller.path) if tree else variables
        self._calls.fire(call, scope, variables, output)
        return output
