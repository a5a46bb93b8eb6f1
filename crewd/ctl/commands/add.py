"""`add`: watch repos, or change their settings."""

from argparse import Namespace

from crewd.collect import forecast
from crewd.config import added, load
from crewd.config.load import Config
from crewd.config.schema import RepoSettings
from crewd.ctl import client, naming, repo_options, repos, terminal
from crewd.ctl.terminal import short
from crewd.ctl.views import add as view
from crewd.files import paths
from crewd.git import base, locate
from crewd.git.reader import reading
from crewd.messages.errors import CrewdError
from crewd.wire.replies import Worktree


def add(arguments: Namespace) -> None:
    chosen = list(dict.fromkeys(locate.repo_around(naming.absolute(path)).path for path in arguments.paths or ["."]))
    before = repos.config()
    entries = [added.find(path) for path in chosen]
    for entry in entries:
        entry.watch = True
        repo_options.apply(arguments, entry.table, entry.path, before.settings.defaults)
    after = load.load(pending=entries)
    in_force = [settings for settings in after.settings.repos if settings.path in chosen]
    # Before saving: once the daemon sees the new settings, it may sweep at any moment.
    lines = [] if arguments.json else [line for settings in in_force for line in _describe(settings, before, after)]

    for entry in entries:
        added.save(entry)
    running = repos.tell_daemon() is not None
    if not running:
        lines.append("crewd is not running. Start it with `crewctl install`.")
    results = [{"path": path, "worktrees": _worktrees(path) if running and arguments.json else None} for path in chosen]
    terminal.report(arguments, {"repos": results, "running": running}, *lines)
    for settings in in_force:
        if keys := repo_options.overruled(arguments, settings):
            cause = f"{short(paths.config('config.toml'))} sets {', '.join(keys)} for {short(settings.path)}"
            terminal.warn(f"warning: {cause}, and wins over these options; change it there")


def _worktrees(repo: str) -> list[Worktree]:
    return client.call("status", path=repo, refresh=True)["worktrees"]


def _describe(settings: RepoSettings, before: Config, after: Config) -> list[str]:
    was_discovered = settings.path in before.discovered
    is_new = was_discovered or all(settings.path != known.path for known in before.settings.repos)
    lines = [f"{'Added' if is_new else 'Updated'} {short(settings.path)}"]
    lines += view.settings_of(settings, after.settings.defaults)
    if was_discovered and settings.build_secrets:
        names = ", ".join(settings.build_secrets)
        lines += view.row("secrets", f"it was only discovered until now; its hook will also get {names}")
    try:
        repo = locate.repo_at(settings.path)
        with reading(repo) as reader:
            lines += view.row("base", base.find(repo, reader, settings.base).label)
        return lines + view.forecast(settings, forecast.of_repo(repo, settings, after, peek=True))
    except CrewdError as error:
        return lines + view.row("worktrees", f"cannot tell what will be collected: {error}")
