"""`doctor`: each check says what it found, and how to mend it."""

import contextlib
import os
import re
import shlex
import shutil
import sys
from argparse import Namespace
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from crewd import __version__, text
from crewd.config import load, secrets
from crewd.config.schema import Defaults, RepoSettings
from crewd.ctl import client, terminal
from crewd.ctl.setup.service import MANAGER
from crewd.ctl.terminal import Json, short
from crewd.errors import CrewdError, NoDaemonError
from crewd.git import base, command, fetch, locate
from crewd.git.reader import reading
from crewd.hooks import sources
from crewd.prepare import plan
from crewd.runners import choice

_SHELL_WORDS = {
    *("!", ".", ":", "[", "{", "}", "case", "cd", "command", "do", "done", "echo", "elif", "else", "esac", "eval"),
    *("exec", "exit", "export", "fi", "for", "if", "set", "source", "test", "then", "trap", "umask", "unset", "while"),
}
_WATCHES_PER_REPO = 6
_STYLES = {"ok": "green", "warn": "yellow", "FAIL": "bold red"}


class Finding(NamedTuple):
    level: str
    check: str
    detail: str


def doctor(arguments: Namespace) -> int:
    findings = list(_findings())
    healthy = all(finding.level != "FAIL" for finding in findings)
    if arguments.json:
        checks = [finding._asdict() | {"level": finding.level.lower()} for finding in findings]
        terminal.report(arguments, {"ok": healthy, "checks": checks})
    else:
        terminal.show(
            [[(f"{f.level:<5}", _STYLES[f.level]), (f"{f.check:<9}", "bold"), (f.detail, "")] for f in findings]
        )
    return int(not healthy)


def _findings() -> Iterator[Finding]:
    yield _git()
    daemon = None
    with contextlib.suppress(NoDaemonError):
        daemon = client.call("ping")
    yield _service(daemon)
    try:
        config = load.load()
        secrets.read_file()
    except CrewdError as error:
        yield Finding("FAIL", "settings", str(error))
        return
    repos, defaults = config.settings.repos, config.settings.defaults
    yield Finding("ok", "settings", text.count(len(repos), "repo"))
    hook_warnings = (w for path in (None, *(repo.path for repo in repos)) for w in sources.load(config, path).warnings)
    for warning in dict.fromkeys(client.call("status")["warnings"] if daemon else hook_warnings):
        yield Finding("warn", "daemon" if daemon else "settings", warning)
    yield from map(_sandbox, sorted({repo.runner for repo in repos} or {defaults.runner}))
    if sys.platform == "linux":
        yield _inotify(len(repos))
    search_path = daemon["path"] if daemon else os.environ.get("PATH", "")
    with ThreadPoolExecutor(8) as pool:
        for found in pool.map(lambda settings: list(_repo(settings, defaults, search_path)), repos):
            yield from found


def _git() -> Finding:
    try:
        version = command.version()
    except CrewdError as error:
        return Finding("FAIL", "git", str(error))
    found, oldest = (".".join(map(str, numbers)) for numbers in (version, command.OLDEST_VERSION))
    if version < command.OLDEST_VERSION:
        return Finding("FAIL", "git", f"{found} is too old; install {oldest} or later")
    return Finding("ok", "git", found)


def _service(daemon: Json | None) -> Finding:
    installed = os.path.exists(MANAGER.file())
    if daemon is None:
        return Finding(
            "FAIL",
            "service",
            f"{'installed, but not running' if installed else 'not installed'}; run `crewctl install`",
        )
    if daemon["version"] != __version__:
        return Finding(
            "FAIL", "service", f"it runs crewd {daemon['version']}, not {__version__}; run `crewctl install`"
        )
    if not installed:
        return Finding(
            "warn", "service", f"crewd runs (pid {daemon['pid']}), but not as a service; `crewctl install` makes it one"
        )
    return Finding("ok", "service", f"running (pid {daemon['pid']})")


def _sandbox(runner: str) -> Finding:
    try:
        chosen = choice.choose(runner)
    except CrewdError as error:
        return Finding("FAIL", "sandbox", str(error))
    if chosen == "none":
        return Finding("warn", "sandbox", 'runner = "none": hooks run unconfined')
    if (runner, chosen) == ("auto", "landlock"):
        return Finding("ok", "sandbox", f"landlock, because {choice.RUNNERS['bubblewrap'].obstacle()}")
    return Finding("ok", "sandbox", chosen)


def _inotify(repos: int) -> Finding:
    watches, instances = (
        int(Path(f"/proc/sys/fs/inotify/max_user_{kind}").read_text()) for kind in ("watches", "instances")
    )
    used = 0
    for descriptor in Path("/proc").glob("[0-9]*/fd/*"):
        with contextlib.suppress(OSError):
            used += os.readlink(descriptor) == "anon_inode:inotify" and descriptor.lstat().st_uid == os.getuid()
    if used >= instances or watches < 1000 + repos * _WATCHES_PER_REPO:
        fix = "sudo sysctl fs.inotify.max_user_instances=1024 fs.inotify.max_user_watches=524288"
        return Finding(
            "FAIL", "inotify", f"{used} of {instances} instances in use, {watches} watches allowed; run `{fix}`"
        )
    return Finding("ok", "inotify", f"{used} of {instances} instances in use, {watches} watches allowed")


def _programs(line: str) -> Iterator[str]:
    """The first word of each simple command, where that is a plain name."""
    lexer = shlex.shlex(line.replace("\n", " ; "), posix=True, punctuation_chars=True)
    lexer.whitespace_split, first = True, True
    with contextlib.suppress(ValueError):
        for word in lexer:
            if first and re.fullmatch(r"[\w+-][\w.+-]*", word) and word not in _SHELL_WORDS:
                yield word
            leads = first and (word in ("if", "then", "else", "elif", "do", "while", "!", "exec", "{") or "=" in word)
            first = leads or word in (";", "&&", "||", "|", "&", "(")


def _repo(settings: RepoSettings, defaults: Defaults, search_path: str) -> Iterator[Finding]:
    name = short(settings.path)
    try:
        repo = locate.repo_at(settings.path)
        with reading(repo) as reader:
            found = base.find(repo, reader, settings.base)
        if not found.tips:
            yield Finding("FAIL", "base", f"{name}: there is no branch {found.label}; set base in its settings")
        steps = (
            plan.plan(repo.path, settings, defaults).steps if repo.path != repo.common or not settings.workdir else []
        )
    except CrewdError as error:
        yield Finding("FAIL", "repo", f"{name}: {error}")
        return
    for step in steps if settings.runner != "sdx" else []:
        if missing := [program for program in _programs(step.command) if not shutil.which(program, path=search_path)]:
            fix = "install it, then run `crewctl install` from a shell that finds it"
            yield Finding("FAIL", "hook", f"{name}: {text.some(missing)} is not on the service's PATH; {fix}")
        else:
            yield Finding("ok", "hook", f"{name}: {step.command}")
    for remote in found.remotes if settings.gc.fetch else ():
        try:
            fetch.default_branch(repo, remote, 15)
            yield Finding("ok", "fetch", f"{name}: {remote} answers without a prompt")
        except CrewdError as error:
            yield Finding("warn", "fetch", f"{name}: {remote}: {error}; set up a credential helper or ssh agent")
