"""crewd's own events: queued with the change that causes them, and delivered to conditional hooks in order."""

import os
import time

from crewd.daemon.crew import Crew
from crewd.daemon.keeper import Keeper
from crewd.errors import CrewdError
from crewd.git import base, locate, provenance, registry
from crewd.git.reader import reading
from crewd.hooks import fire, sources
from crewd.hooks.fire import Firing, Occasion
from crewd.hooks.format import Hook
from crewd.model import hook_variables
from crewd.store import log
from crewd.store.records import Event


def announce(crew: Crew, keeper: Keeper, name: str, variables: dict[str, str] | None = None) -> bool:
    """Call it while editing the records. Returns whether any hook listens."""
    hooks = sources.load(crew.config, keeper.path).active(name)
    for hook in hooks:
        keeper.records.memory.outbox.append(Event(name, hook.definition.name, variables or hook_variables(keeper.path)))
        crew.events.add(keeper.path)
    return bool(hooks)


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
        path = event.variables["CREWD_WORKTREE"]
        place = path if event.name != "worktree_removed" and os.path.isdir(path) else keeper.path
        occasion = Occasion(event.name, place, place, event.variables)
        for hook in sources.load(crew.config, keeper.path).active(event.name):
            if hook.definition.name == event.hook and fire.matches(hook, occasion):
                run(crew, keeper, hook, occasion)
        if crew.out_of_time.is_set():  # cut short, so it runs again at the next start
            return
        with keeper.records.editing():
            outbox.pop(0)
            if event.name == "worktree_removing" and (record := keeper.record(event.variables["CREWD_WORKTREE_ID"])):
                record.farewell = time.time()
        crew.sweeps.add(keeper.path, 0.05)


def run(crew: Crew, keeper: Keeper | None, hook: Hook, occasion: Occasion) -> Firing | None:
    about = {"hook": hook.definition.name, "event": occasion.event}
    about |= {"worktree": occasion.variables["CREWD_WORKTREE"], "repo": occasion.variables["CREWD_REPO"]}
    try:
        if _is_someone_elses(keeper, occasion.cwd):
            log.info("conditional hook not run: the worktree holds someone else's commits", **about)
            return None
        firing = fire.fire(
            hook, occasion, keeper.settings if keeper else crew.config.settings.defaults, crew.out_of_time
        )
    except (CrewdError, OSError) as error:
        firing = Firing(hook, "", f"could not run: {error}")
    if firing.failure and not hook.definition.run.ignore_failure:
        log.warning("conditional hook failed", **about, error=firing.failure)
    else:
        log.info("conditional hook ran", **about, output=firing.output if hook.definition.run.print else "")
    return firing


def _is_someone_elses(keeper: Keeper | None, folder: str) -> bool:
    """Hooks run on the host, where `./script` or `$CREWD_WORKTREE/script` would be a stranger's code."""
    while top := locate.checkout_around(folder):
        admin, repo = locate.git_dir_of(top), locate.repo_at(top)
        known = registry.identity(admin) if admin and admin != repo.common else None
        if admin and known:
            record = keeper.record(known[0]) if keeper else None
            with reading(repo) as reader:
                head = registry.head_of(admin, reader)[1]
                found = base.find(repo, reader, keeper.settings.base if keeper else "")
            if record and record.state == "held":
                return True
            if head and provenance.foreign_commits(repo, found, head, record.released if record else ""):
                return True
        if top == "/":
            break
        folder = os.path.dirname(top)  # it may be a submodule, or a repo that a worktree brought along
    return False
