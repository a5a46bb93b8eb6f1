"""Running one preparation command in a checkout, through its runner."""

import contextlib
import glob
import os
import tempfile
import threading

from msgspec import Struct, structs

from crewd.config import secrets
from crewd.config.schema import RepoSettings
from crewd.files import documents, dotgit, folders, paths
from crewd.messages.errors import UsageError
from crewd.model import Repo
from crewd.prepare.plan import Step
from crewd.processes import process
from crewd.runners import choice, landlock, sdx
from crewd.runners.request import Request
from crewd.store.hook_log import HookLog

_LOWEST_PRIORITY = 19
_CAN_WRITE_GIT_FILE = ("landlock", "sdx")
_TIME_TO_HALT = 30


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
    return "none" if step.layer == "host" else choice.choose(settings.runner)


def env_files_must_wait(step: Step, settings: RepoSettings) -> bool:
    """Whether the command could send env files anywhere, so that they may be copied only once it has ended."""
    return settings.sandbox.network == "registries" and choice.RUNNERS[runner_for(step, settings)].LEAVES_NETWORK_OPEN


def hide_secrets(site: Site, env: dict[str, str], env_files: list[str]) -> None:
    site.log.redactor.hide(secrets.values_to_hide(env, site.settings))
    for path in env_files:
        if "env" in os.path.basename(path):
            try:
                values = secrets.assignments(documents.read_bytes(f"{site.repo.path}/{path}") or b"")
            except UsageError:
                continue
            site.log.redactor.hide(secrets.values_to_hide(values, site.settings))


def _scratch_prefix() -> str:
    return f"crewd-{paths.digest(paths.runtime())}-"


def leftover_scratch() -> list[str]:
    """What a killed daemon left. Only for start-up, when no hook is running."""
    found = glob.glob(os.path.join(glob.escape(tempfile.gettempdir()), f"{_scratch_prefix()}*"))
    return [path for path in found if os.lstat(path).st_uid == os.getuid()]


def execute(site: Site, step: Step, cwd: str, env: dict[str, str]) -> str | None:
    return run_step(site, step, cwd, env).failure


def run_step(site: Site, step: Step, cwd: str, env: dict[str, str]) -> Result:
    runner = runner_for(step, site.settings)
    site.log.note(f"running the {step.layer} hook, runner {runner}: {step.command}")
    lock_file = os.path.join(paths.make_private(paths.runtime("hooks")), env["CREWD_WORKTREE_ID"])
    scratch = os.path.realpath(tempfile.mkdtemp(prefix=_scratch_prefix()))
    request = Request(step.command, cwd, site.tree, site.admin, site.repo.common, env, site.settings, scratch)
    with contextlib.ExitStack() as afterwards:
        afterwards.callback(folders.delete, scratch)
        launch = choice.RUNNERS[runner].launch(request)
        if site.is_spare:
            launch = structs.replace(launch, nice=_LOWEST_PRIORITY, linger=False)
        if os.path.exists(lock_file):  # an earlier run never reported its end
            _clean_up_after(runner, site, request)
        afterwards.callback(_release, lock_file)
        if runner in _CAN_WRITE_GIT_FILE:
            launch = structs.replace(launch, mend=site.admin)
            afterwards.callback(_clean_up_after, runner, site, request)
        timeout = site.settings.prepare.timeout
        failure = process.supervise(launch, timeout, site.log.write, cancel=site.cancel, lock_file=lock_file)
        if failure and runner == "landlock" and not site.cancel.is_set() and (advice := landlock.advice(request)):
            site.log.note(advice)
    return Result(failure and f"the {step.layer} hook {failure}")


def _clean_up_after(runner: str, site: Site, request: Request) -> None:
    if runner == "sdx":
        process.supervise(sdx.halt(request), _TIME_TO_HALT, site.log.write)
    dotgit.mend(site.admin)


def _release(lock_file: str) -> None:
    with open(lock_file, "ab") as file:
        if process.try_lock(file.fileno()):
            os.unlink(lock_file)
