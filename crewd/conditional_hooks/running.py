"""Running one conditional hook for one occasion, if the code there is the user's own, and logging how it went."""

import os
import threading
from collections.abc import Mapping

from msgspec import Struct

from crewd.conditional_hooks import fire, sources, vetting
from crewd.conditional_hooks.fire import Firing, Occasion
from crewd.conditional_hooks.format import Hook
from crewd.config.load import Config
from crewd.config.schema import RepoSettings
from crewd.git import locate
from crewd.messages.errors import CrewdError
from crewd.store import log
from crewd.store.records import Event, Record


class Scope(Struct, frozen=True):
    """Where an occasion arises: in one of crewd's repos, or in none."""

    config: Config
    settings: RepoSettings | None = None
    records: Mapping[str, Record] = {}

    def hooks(self, *events: str) -> list[Hook]:
        return sources.load(self.config, self.settings.path if self.settings else None).active(*events)


def run(scope: Scope, hook: Hook, occasion: Occasion, cancel: threading.Event) -> Firing:
    try:
        if vetting.is_someone_elses(occasion.cwd, scope.records, scope.settings.base if scope.settings else ""):
            firing = Firing(hook, "", "was not run: the worktree has someone else's commits", started=False)
        else:
            firing = fire.fire(hook, occasion, scope.config.settings, cancel)
    except (CrewdError, OSError) as error:
        firing = Firing(hook, "", f"could not run: {error}", started=False)
    about, options = _about(hook.definition.name, occasion), hook.definition.run
    if firing.failure:
        report = log.info if options.ignore_failure else log.warning
        report("conditional hook failed", **about, error=firing.failure)
    else:
        log.info("conditional hook ran", **about, output=firing.output if options.print else "")
    return firing


def deliver(scope: Scope, event: Event, cancel: threading.Event) -> str:
    """Run the hook of one of crewd's own events. Returns how it failed, if that matters to the user."""
    hook = next((hook for hook in scope.hooks(event.name) if hook.definition.name == event.hook), None)
    occasion = _occasion(scope, event)
    if hook is None:
        log.warning("conditional hook not run: it is no longer in force", **_about(event.hook, occasion))
    if hook is None or not fire.matches(hook, occasion):
        return ""
    firing = run(scope, hook, occasion, cancel)
    if not firing.started:
        moved = _occasion(scope, event)  # another tool may have removed the worktree just as the hook was starting
        if moved.cwd != occasion.cwd and fire.matches(hook, moved):
            firing = run(scope, hook, moved, cancel)
    return "" if hook.definition.run.ignore_failure else firing.failure or ""


def _occasion(scope: Scope, event: Event) -> Occasion:
    variables, record = event.variables, scope.records.get(event.worktree_id)
    if record and locate.checkout_around(record.path) == record.path:
        return Occasion(event.name, record.path, record.path, variables | {"CREWD_WORKTREE": record.path})
    if os.path.lexists(variables["CREWD_WORKTREE"]):
        # Leftovers, or a new worktree of the same name: not this hook's to run or to tear down. Only the name stays.
        variables = variables | {"CREWD_WORKTREE": os.devnull + variables["CREWD_WORKTREE"]}
    return Occasion(event.name, variables["CREWD_REPO"], variables["CREWD_REPO"], variables)


def _about(hook_name: str, occasion: Occasion) -> dict[str, str]:
    worktree, repo = occasion.variables["CREWD_WORKTREE"].removeprefix(os.devnull), occasion.variables["CREWD_REPO"]
    return {"hook": hook_name, "event": occasion.event, "worktree": worktree, "repo": repo}
