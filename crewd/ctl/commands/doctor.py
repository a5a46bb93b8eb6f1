"""`doctor`: each check says what it found, and how to mend it."""

import contextlib
import glob
import os
import sys
from argparse import Namespace
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from crewd import __version__
from crewd.conditional_hooks import sources
from crewd.config import secrets
from crewd.config.schema import Defaults, RepoSettings
from crewd.ctl import client, selftest, terminal
from crewd.ctl import repos as known_repos
from crewd.ctl.install import agents, programs, service
from crewd.ctl.terminal import short
from crewd.git import base, command, fetch, locate
from crewd.git.reader import reading
from crewd.messages import text
from crewd.messages.errors import CrewdError
from crewd.prepare import plan
from crewd.runners import choice
from crewd.wire.replies import Ping

_WATCHES_PER_REPO = 6
_STYLES = {"ok": "green", "warn": "yellow", "FAIL": "bold red"}


class Finding(NamedTuple):
    level: str
    check: str
    detail: str


def doctor(arguments: Namespace) -> int:
    findings = _self_test() if arguments.self_test else list(_findings())
    healthy = all(finding.level != "FAIL" for finding in findings)
    if arguments.json:
        checks = [finding._asdict() | {"level": finding.level.lower()} for finding in findings]
        terminal.report(arguments, {"ok": healthy, "checks": checks})
    else:
        terminal.show(line for finding in findings for line in _lines(finding))
    return int(not healthy)


def _lines(finding: Finding) -> Iterator[terminal.Line]:
    level, check = f"{finding.level:<5}", f"{finding.check:<9}"
    first, *rest = terminal.wrapped(finding.detail, level + check)
    yield [(level, _STYLES[finding.level]), (check, "bold"), (first.removeprefix(level + check), "")]
    yield from ([(line, "")] for line in rest)


def _self_test() -> list[Finding]:
    return [Finding("ok" if check.ok else "FAIL", check.name, check.detail) for check in selftest.run()]


def _findings() -> Iterator[Finding]:
    yield _git()
    daemon = None
    try:
        daemon = service.ping()
        yield _service(daemon)
    except CrewdError as error:
        yield Finding("FAIL", "service", f"{error}; `crewctl install` restarts it")
    try:
        config = known_repos.config()
        secrets.read_file()
    except CrewdError as error:
        yield Finding("FAIL", "settings", str(error))
        return
    repos, defaults = config.settings.repos, config.settings.defaults
    yield Finding("ok", "settings", text.count(len(repos), "repo"))
    hook_sets = [sources.load(config, path) for path in (None, *(repo.path for repo in repos))]
    if daemon and daemon["version"] == __version__:
        yield from (Finding("warn", "daemon", warning) for warning in client.call("status")["warnings"])
    else:
        warnings = dict.fromkeys(warning for hooks in hook_sets for warning in hooks.warnings)
        yield from (Finding("warn", "settings", warning) for warning in warnings)
    yield from map(_sandbox, sorted(({repo.runner for repo in repos} or {defaults.runner}) - {"sdx"}))
    yield from (Finding("warn", "agent", advice) for advice in agents.advice())
    if sys.platform == "linux":
        yield _inotify(len(repos))
    search_path = daemon["path"] if daemon else os.environ.get("PATH", "")
    lines = {(hook.definition.name, hook.definition.run.command) for hooks in hook_sets for hook in hooks.active()}
    for name, line in sorted(lines):
        yield _hook(f'conditional hook "{name}"', line, search_path)
    with ThreadPoolExecutor(8) as pool:
        for found in pool.map(lambda settings: list(_repo(settings, defaults, search_path)), repos):
            yield from found


def _git() -> Finding:
    try:
        return Finding("ok", "git", command.checked_version())
    except CrewdError as error:
        return Finding("FAIL", "git", str(error))


def _service(daemon: Ping | None) -> Finding:
    installed = os.path.exists(service.MANAGER.file())
    if daemon is None:
        state = "installed, but not running" if installed else "not installed"
        return Finding("FAIL", "service", f"{state}; run `crewctl install`")
    pid, version = daemon["pid"], daemon["version"]
    if version != __version__:
        return Finding("FAIL", "service", f"it runs crewd {version}, not {__version__}; run `crewctl install`")
    if not installed or service.MANAGER.pid() != pid:
        return Finding("warn", "service", f"crewd (pid {pid}) is not run as a service; stop it and `crewctl install`")
    return Finding("ok", "service", f"running (pid {pid})")


def _sandbox(runner: str, settings: RepoSettings | None = None) -> Finding:
    try:
        chosen = choice.choose(runner, settings)
    except CrewdError as error:
        return Finding("FAIL", "sandbox", f"{short(settings.path)}: {error}" if settings else str(error))
    if chosen == "none":
        return Finding("warn", "sandbox", 'runner = "none": hooks run unconfined')
    passed_over = choice.AUTO[: choice.AUTO.index(chosen)] if runner == "auto" else ()
    if obstacles := "; ".join(map(choice.obstacle, passed_over)):
        return Finding("ok", "sandbox", f"{chosen}, because {obstacles}")
    return Finding("ok", "sandbox", f"{chosen} passed its trial")


def _inotify(repos: int) -> Finding:
    watches, instances = (
        int(Path(f"/proc/sys/fs/inotify/max_user_{kind}").read_text()) for kind in ("watches", "instances")
    )
    used = 0
    for descriptor in glob.iglob("/proc/[0-9]*/fd/*"):  # unlike pathlib's, it lets a process end meanwhile
        with contextlib.suppress(OSError):
            used += os.readlink(descriptor) == "anon_inode:inotify" and os.lstat(descriptor).st_uid == os.getuid()
    found = f"{used} of {instances} instances in use, {watches} watches allowed"
    if used >= instances or watches < 1000 + repos * _WATCHES_PER_REPO:
        fix = "sudo sysctl fs.inotify.max_user_instances=1024 fs.inotify.max_user_watches=524288"
        return Finding("FAIL", "inotify", f"{found}; run `{fix}`")
    return Finding("ok", "inotify", found)


def _hook(owner: str, line: str, search_path: str) -> Finding:
    if missing := programs.missing(line, search_path):
        fix = "install it, then run `crewctl install` from a shell that finds it"
        return Finding("FAIL", "hook", f"{owner}: the service's PATH lacks {text.some(missing)}; {fix}")
    return Finding("ok", "hook", f"{owner}: {line}")


def _repo(settings: RepoSettings, defaults: Defaults, search_path: str) -> Iterator[Finding]:
    name = short(settings.path)
    try:
        repo = locate.repo_at(settings.path)
        with reading(repo) as reader:
            found = base.find(repo, reader, settings.base)
            notes = fetch.notes(repo, reader, found)
        if not found.tips:
            yield Finding("FAIL", "base", f"{name}: there is no branch {found.label}; set base in its settings")
        has_workdir = repo.path != repo.common or not settings.workdir  # a bare repo has no files to plan from
        steps = plan.plan(repo.path, settings, defaults).steps if has_workdir else []
    except CrewdError as error:
        yield Finding("FAIL", "repo", f"{name}: {error}")
        return
    if settings.runner == "sdx":  # it can be tried only in a repo, and its PATH is the container's
        yield _sandbox("sdx", settings)
    else:
        yield from (_hook(name, step.command, search_path) for step in steps)
    if not settings.gc.fetch:
        return
    if notes:  # asking now would only bring up the agent's prompt
        yield from (Finding("warn", "fetch", f"{name}: {note}") for note in notes)
        return
    for remote in found.remotes:
        try:
            fetch.check(repo, found, remote, 15)
            yield Finding("ok", "fetch", f"{name}: {remote} answers without a prompt")
        except CrewdError as error:
            yield Finding("warn", "fetch", f"{name}: {remote}: {error}; set up a credential helper or ssh agent")
