"""crewd's own events: queued with the change that causes them, and delivered to conditional hooks in order."""

import os
import time

from crewd.conditional_hooks import fire, sources, vetting
from crewd.conditional_hooks.fire import Firing, Occasion
from crewd.conditional_hooks.format import Hook
from crewd.daemon.crew import Crew
from crewd.daemon.keeper import Keeper
from crewd.git import locate
from crewd.messages.errors import CrewdError
from crewd.model import hook_variables
from crewd.store import log, pins
from crewd.store.records import Event


def announce(crew: Crew, keeper: Keeper, name: str, variables: dict[str, str] | None = None) -> bool:
    """Call it while editing the records. Returns whether any hook listens."""
    hooks = sources.load(crew.config, keeper.path).active(name)
    if not hooks:
        return False
    variables = variables or hook_variables(keeper.path)
    keeper.records.memory.outbox.extend(Event(name, hook.definition.name, variables) for hook in hooks)
    crew.events.add(keeper.path)
    return True


def pending(keeper: Keeper) -> dict[str, Event]:
    """By worktree id."""
    return {event.variables["CREWD_WORKTREE_ID"]: event for event in list(keeper.records.memory.outbox)}


def drain(keeper: Keeper, timeout: float) -> bool:
    """Wait for the queued hooks. Returns whether they finished."""
    with keeper.records.changed:
        return keeper.records.changed.wait_for(lambda: not keeper.records.memory.outbox, timeout)


def deliver(crew: Crew, keeper: Keeper) -> None:
    outbox = keeper.records.memory.outbox
    while not crew.stopping.is_set() and not crew.paused:
        with keeper.records.changed:
            if not outbox:
                return
            event = outbox[0]
        id = event.variables["CREWD_WORKTREE_ID"]
        farewell = event.name == "worktree_removing"
        reprieved = farewell and id in pins.current()  # pinned while the event waited its turn
        if not reprieved:
            _handle(crew, keeper, event)
        if crew.out_of_time.is_set():  # cut short, so it runs again at the next start
            return
        with keeper.records.editing():
            outbox.pop(0)
            if farewell and (record := keeper.record(id)):
                record.farewell = 0 if reprieved else time.time()
        crew.sweeps.add(keeper.path, 0.05)


def _handle(crew: Crew, keeper: Keeper, event: Event) -> None:
    hooks = {hook.definition.name: hook for hook in sources.load(crew.config, keeper.path).active(event.name)}
    occasion = _occasion(keeper, event)
    if (hook := hooks.get(event.hook)) is None:
        log.warning("conditional hook not run: it is no longer in force", **_about(event.hook, occasion))
        return
    if fire.matches(hook, occasion) and not run(crew, keeper, hook, occasion).started:
        moved = _occasion(keeper, event)  # another tool may have removed the worktree just as the hook was starting
        if moved.cwd != occasion.cwd and fire.matches(hook, moved):
            run(crew, keeper, hook, moved)


def _occasion(keeper: Keeper, event: Event) -> Occasion:
    path, variables = event.variables["CREWD_WORKTREE"], event.variables
    record = keeper.record(variables["CREWD_WORKTREE_ID"])
    if record and locate.checkout_around(record.path) == record.path:
        return Occasion(event.name, record.path, record.path, variables | {"CREWD_WORKTREE": record.path})
    if os.path.lexists(path):
        # Leftovers, or a new worktree of the same name: not this hook's to run or to tear down. Only the name stays.
        variables = variables | {"CREWD_WORKTREE": os.devnull + path}
    return Occasion(event.name, keeper.path, keeper.path, variables)


def run(crew: Crew, keeper: Keeper | None, hook: Hook, occasion: Occasion) -> Firing:
    records = dict(keeper.records.memory.worktrees) if keeper else {}
    try:
        if vetting.is_someone_elses(occasion.cwd, records, keeper.settings.base if keeper else ""):
            firing = Firing(hook, "", "was not run: the worktree has someone else's commits", started=False)
        else:
            firing = fire.fire(hook, occasion, crew.config.settings, crew.out_of_time)
    except (CrewdError, OSError) as error:
        firing = Firing(hook, "", f"could not run: {error}", started=False)
    about, options = _about(hook.definition.name, occasion), hook.definition.run
    if firing.failure:
        report = log.info if options.ignore_failure else log.warning
        report("conditional hook failed", **about, error=firing.failure)
    else:
        log.info("conditional hook ran", **about, output=firing.output if options.print else "")
    return firing


def _about(hook_name: str, occasion: Occasion) -> dict[str, str]:
    worktree, repo = occasion.variables["CREWD_WORKTREE"].removeprefix(os.devnull), occasion.variables["CREWD_REPO"]
    return {"hook": hook_name, "event": occasion.event, "worktree": worktree, "repo": repo}
