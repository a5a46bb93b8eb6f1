"""Running one preparation command in a checkout, through its runner."""

import contextlib
import os
import tempfile
import threading
import time

from msgspec import Struct, structs

from crewd import documents, folders, paths, process
from crewd.config import secrets
from crewd.config.schema import RepoSettings
from crewd.errors import UsageError
from crewd.git import locate
from crewd.model import Repo
from crewd.prepare.plan import Step
from crewd.runners import choice, landlock, sdx
from crewd.runners.request import Request
from crewd.store.hook_log import HookLog

_LOWEST_PRIORITY = 19
_CAN_WRITE_GIT_FILE = ("landlock", "sdx")
_TIME_TO_HALT, _TIME_TO_VANISH = 30, 1


class Site(Struct, frozen=True):
    """A checkout to prepare: a worktree, or a spare."""

    repo: Repo
    settings: RepoSettings
    tree: str
    admin: str
    log: HookLog
    cancel: threading.Event
    is_spare: bool = False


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
    with contextlib.ExitStack() as afterwards:
        afterwards.callback(folders.delete, scratch)
        launch = choice.RUNNERS[runner].launch(request)
        if site.is_spare:
            launch = structs.replace(launch, nice=_LOWEST_PRIORITY, linger=False)
        if os.path.exists(lock_file):  # an earlier run never reported its end
            _clean_up_after(runner, site, request)
        afterwards.callback(_release, lock_file)
        if runner in _CAN_WRITE_GIT_FILE:
            afterwards.callback(_clean_up_after, runner, site, request)
        timeout = site.settings.prepare.timeout
        failure = process.supervise(launch, timeout, site.log.write, cancel=site.cancel, lock_file=lock_file)
        if failure and runner == "landlock" and not site.cancel.is_set() and (advice := landlock.advice(request)):
            site.log.note(advice)
    return failure and f"the {step.layer} hook {failure}"


def _clean_up_after(runner: str, site: Site, request: Request) -> None:
    if runner == "sdx":
        process.supervise(sdx.halt(request), _TIME_TO_HALT, site.log.write)
    _restore_git_file(site)


def _restore_git_file(site: Site) -> None:
    """A `.git` of the hook's making would have the user's next git command run the hook's code."""
    file = locate.pointer(f"{site.admin}/gitdir")  # the worktree may have been moved meanwhile
    if file is None or os.path.islink(tree := os.path.dirname(file)) or not os.path.isdir(tree):
        return
    # Compared as text: a path that goes through one of the hook's links can lead anywhere later.
    genuine = [os.fsencode(f"gitdir: {path}\n") for path in (site.admin, os.path.relpath(site.admin, tree))]
    with contextlib.suppress(UsageError):
        if not os.path.islink(file) and documents.read_bytes(file) in genuine:
            return
    # With no `.git`, the worktree may be part-way through deletion, which a new file would make fail.
    deadline = time.monotonic() + _TIME_TO_VANISH
    while os.path.isdir(tree) and not os.path.lexists(file) and time.monotonic() < deadline:
        time.sleep(0.02)
    with contextlib.suppress(FileNotFoundError):
        os.chmod(tree, os.stat(tree).st_mode | 0o700)
        folders.delete(file)
        with open(file, "xb") as restored:
            restored.write(genuine[0])
        site.log.note("the worktree's .git file was changed, and has been put back")


def _release(lock_file: str) -> None:
    with open(lock_file, "ab") as file:
        if process.try_lock(file.fileno()):
            os.unlink(lock_file)
