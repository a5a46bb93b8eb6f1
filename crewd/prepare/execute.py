"""Running one preparation command in a checkout, through its runner."""

import contextlib
import os
import threading

from msgspec import Struct, structs

from crewd.config import secrets
from crewd.config.schema import RepoSettings
from crewd.files import documents, paths
from crewd.messages.errors import UsageError
from crewd.model import Repo
from crewd.prepare.plan import Step
from crewd.runners import choice, denials, run
from crewd.runners.request import Request, fences
from crewd.store.hook_log import HookLog

_LOWEST_PRIORITY = 19


class Site(Struct, frozen=True):
    """A checkout to prepare: a worktree, or a spare."""

    repo: Repo
    settings: RepoSettings
    tree: str
    admin: str
    log: HookLog
    cancel: threading.Event
    is_spare: bool = False


class Result(Struct, frozen=True):
    failure: str | None
    """How the command failed, if it did."""
    notes: tuple[str, ...] = ()
    """What the sandbox kept from it, each with the way to allow that. They are in the log too."""


def runner_for(step: Step, settings: RepoSettings) -> str:
    return "none" if step.layer == "host" else choice.choose(settings.runner, settings)


def env_files_must_wait(step: Step, settings: RepoSettings) -> bool:
    """Whether the command could send env files anywhere, so that they may be copied only once it has ended."""
    return settings.sandbox.network == "registries" and choice.RUNNERS[runner_for(step, settings)].LEAVES_NETWORK_OPEN


def hide_secrets(site: Site, env: dict[str, str], env_files: list[str]) -> None:
    site.log.redactor.hide(secrets.values_to_hide(env, site.settings))
    for path in env_files:
        if "env" in os.path.basename(path):
            try:
                values = secrets.assignments(documents.read_bytes(f"{site.tree}/{path}") or b"")
            except UsageError:
                continue
            site.log.redactor.hide(secrets.values_to_hide(values, site.settings))


def run_step(site: Site, step: Step, cwd: str, env: dict[str, str]) -> Result:
    name = runner_for(step, site.settings)
    runner = choice.RUNNERS[name]
    site.log.note(f"running the {step.layer} hook, runner {name}: {step.command}")
    lock_file = os.path.join(paths.make_private(paths.runtime("hooks")), env["CREWD_WORKTREE_ID"])
    with run.private_folder() as private, contextlib.ExitStack() as afterwards:
        places = cwd, site.tree, site.admin, site.repo.common
        request = Request(step.command, *places, env, site.settings, fences(runner, site.settings), private, afterwards)
        launch = runner.launch(request)
        if site.is_spare:
            launch = structs.replace(launch, nice=_LOWEST_PRIORITY, linger=False)
        failure = run.to_its_end(launch, site.settings.prepare.timeout, site.log.write, site.cancel, lock_file)
        notes = []
        if runner.FILES == "grants" and not site.cancel.is_set():
            notes = denials.explain(request, site.log.output(), failed=bool(failure))
    for note in notes:
        site.log.note(note)
    return Result(failure and f"the {step.layer} hook {failure}", tuple(notes))
