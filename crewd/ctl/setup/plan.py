"""What `crewctl setup` would do. Working that out needs no daemon."""

import os
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from msgspec import Struct

from crewd.collect import forecast, presence, sizes
from crewd.collect.decide import Action
from crewd.collect.observe import WORKERS
from crewd.config import added, load, setup_file
from crewd.config.load import Config
from crewd.config.schema import RepoSettings
from crewd.config.setup_file import Setup
from crewd.ctl.install import service
from crewd.ctl.install.agents import AGENTS
from crewd.discovery import remembered, traces
from crewd.files import paths
from crewd.git import view
from crewd.messages.errors import CrewdError, UsageError
from crewd.prepare import env_files
from crewd.prepare.plan import Step, hook_of
from crewd.tools import table

SERVICE = "service"
_TURNED_ON = {"manage": "agents", "prepare": {"detect": True}, "gc": {"strip_after": "7d"}}
_DEEPEST = 4
_REMOTES_AT_ONCE = 8


class PlannedWorktree(Struct, frozen=True):
    path: str
    tool: str | None
    managed: bool
    size: int
    action: Action | None
    """What happens to it with no more than `wait` seconds of idleness."""
    wait: float
    collected_if_merged: bool
    """It is pushed and idle, so the first fetch may show that it is finished."""
    cleanable: bool
    """`crewctl clean` would offer it."""


class PlannedRepo(Struct):
    path: str
    discovered: bool
    automatic: bool
    hook: Step | None = None
    not_copied: list[str] = []
    worktrees: list[PlannedWorktree] = []
    troubles: list[str] = []


class Plan(Struct, frozen=True):
    setup: Setup
    """The file to write."""
    config: Config
    """The settings that it gives."""
    repos: list[PlannedRepo]
    removed: list[str]
    """Repos that were found, but that `crewctl remove` has ruled out."""
    installs: list[str]
    """As `crewctl install` names them."""
    warnings: list[str]


def make(folders: Sequence[str], *, with_service: bool, peek: bool) -> Plan:
    """Without `peek`, which asks each repo's remotes, not one file changes."""
    earlier, found = setup_file.read(), _find_repos(folders)
    installs, new, warnings = _installs(with_service)
    setup = Setup(
        discover=True,
        repos=tuple(sorted({*earlier.repos, *found})),
        installed=tuple(dict.fromkeys([*earlier.installed, *new])),
        defaults=_TURNED_ON,
    )
    config = load.load(setup=setup, discovered=remembered.read())
    in_order = sorted(config.settings.repos, key=lambda settings: settings.path)
    at_once = _REMOTES_AT_ONCE if peek else WORKERS
    with presence.one_scan(), ThreadPoolExecutor(at_once) as repo_pool, ThreadPoolExecutor(WORKERS) as size_pool:
        repos = list(repo_pool.map(lambda settings: _repo(config, settings, size_pool, peek=peek), in_order))
    removed = {item.path for item in added.read_all() if item.removed} - {repo.path for repo in repos}
    return Plan(setup, config, repos, sorted(removed & found), installs, warnings)


def _find_repos(folders: Sequence[str]) -> set[str]:
    places = {path for trace in traces.all_traces() for path in trace.read_if_changed()}
    for folder in folders:
        if not os.path.isdir(folder):
            raise UsageError(f"{folder} is not a folder", "name a folder that holds repos, such as ~/dev")
        places |= {paths.real(folder), *traces.checkouts_under(paths.real(folder), _DEEPEST)[0]}
    return set(filter(None, map(traces.repo_of, places)))


def _installs(with_service: bool) -> tuple[list[str], list[str], list[str]]:
    """What to install, which of that is not installed yet, and what cannot be."""
    present = {SERVICE: os.path.exists(service.MANAGER.file())} if with_service else {}
    warnings = []
    for name, agent in AGENTS.items():
        try:
            if agent.is_present():
                present[name] = agent.hooks.are_installed()
        except CrewdError as error:
            warnings.append(f"{agent.title} is left out: {error}; then run `crewctl install {name}`")
    return list(present), [name for name, installed in present.items() if not installed], warnings


def _repo(config: Config, settings: RepoSettings, size_pool: ThreadPoolExecutor, *, peek: bool) -> PlannedRepo:
    """One repo that cannot be read must not stop the plan."""
    planned = PlannedRepo(settings.path, settings.path in config.discovered, settings.gc.auto)
    try:
        repo = view.own_repo(settings.path)
        outlooks = forecast.of_repo(repo, settings, config, peek=peek)
        planned.worktrees = list(size_pool.map(lambda outlook: _worktree(settings, outlook), outlooks))
        planned.not_copied = env_files.not_copied(repo, settings)
        planned.hook = hook_of(repo, settings, config.settings.defaults)
    except (CrewdError, OSError) as error:
        planned.troubles.append(str(error))
    return planned


def _worktree(settings: RepoSettings, outlook: forecast.Outlook) -> PlannedWorktree:
    worktree, decision = outlook.facts.worktree, outlook.decision
    tool = table.tool_of(worktree.path, settings.path)
    wait = max(0, (decision.due or 0) - time.time())
    return PlannedWorktree(
        path=worktree.path,
        tool=tool.name if tool else None,
        managed=all(reason.code != "unmanaged" for reason in decision.reasons),
        size=0 if worktree.fault else sizes.measure(worktree.path, worktree.admin).bytes,
        action=decision.action or (decision.upcoming if wait <= settings.gc.activity_window else None),
        wait=wait,
        collected_if_merged=outlook.collected_if_merged,
        cleanable=outlook.cleanable,
    )
