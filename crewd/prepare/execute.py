"""Running one preparation command in a checkout, through its runner."""

import os
import tempfile
import threading

from msgspec import Struct, structs

from crewd import documents, folders, paths, process
from crewd.config import secrets
from crewd.config.schema import RepoSettings
from crewd.errors import UsageError
from crewd.git import registry
from crewd.model import Repo
from crewd.prepare.plan import Step
from crewd.runners import choice, sdx
from crewd.runners.request import Request
from crewd.store.hook_log import HookLog


class Site(Struct, frozen=True):
    """A checkout to prepare: a worktree, or a spare."""

    repo: Repo
    settings: RepoSettings
    tree: str
    admin: str
    log: HookLog
    cancel: threading.Event
    nice: int = 0


def runner_for(step: Step, settings: RepoSettings) -> str:
    return "none" if step.layer == "host" else choice.choose(settings.runner)


def hide_secrets(site: Site, env: dict[str, str], env_files: list[str]) -> None:
    site.log.redactor.hide(secrets.values_to_hide(env, site.settings))
    for path in env_files:
        if "env" in os.path.basename(path):
            try:
                values = secrets.assignments(documents.read_bytes(f"{site.repo.path}/{path}") or b"")
            except UsageError:
                continue
            site.log.redactor.hide(secrets.values_to_hide(values, site.settings))


def execute(site: Site, step: Step, cwd: str, env: dict[str, str]) -> str | None:
    """Returns how the command failed, or None."""
    runner = runner_for(step, site.settings)
    site.log.note(f"running the {step.layer} hook, runner {runner}: {step.command}")
    lock_file = os.path.join(paths.make_private(paths.runtime("hooks")), env["CREWD_WORKTREE_ID"])
    scratch = os.path.realpath(tempfile.mkdtemp(prefix="crewd-hook-"))
    request = Request(step.command, cwd, site.tree, site.admin, site.repo.common, env, site.settings, scratch)
    try:
        if runner == "sdx" and os.path.exists(lock_file):  # an earlier run never reported its end
            process.supervise(sdx.halt(request), 30, site.log.write)
        launch = structs.replace(choice.RUNNERS[runner].launch(request), nice=site.nice)
        timeout = site.settings.prepare.timeout
        failure = process.supervise(launch, timeout, site.log.write, cancel=site.cancel, lock_file=lock_file)
        if runner == "sdx" and failure and not failure.startswith("exited"):
            process.supervise(sdx.halt(request), 30, site.log.write)
        _release(lock_file)
    finally:
        folders.delete(scratch)
        if os.path.isdir(site.admin) and runner != "none" and not site.cancel.is_set():
            registry.link(site.tree, site.admin)  # Landlock cannot keep a hook from rewriting `.git`
    return failure and f"the {step.layer} hook {failure}"


def _release(lock_file: str) -> None:
    with open(lock_file, "ab") as file:
        if process.try_lock(file.fileno()):
            os.unlink(lock_file)
