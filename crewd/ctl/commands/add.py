"""`add`: watch repos, or change their settings."""

import time
from argparse import Namespace

from crewd.config import added
from crewd.config.load import Config
from crewd.config.roots import Roots
from crewd.config.schema import RepoSettings
from crewd.ctl import client, naming, repo_options, repos, terminal
from crewd.ctl.terminal import short
from crewd.ctl.views import add as view
from crewd.files import paths
from crewd.git import locate
from crewd.messages.errors import CrewdError
from crewd.wire.replies import Swept


def add(arguments: Namespace) -> None:
    began = time.time()
    chosen = list(dict.fromkeys(locate.repo_around(naming.absolute(path)).path for path in arguments.paths or ["."]))
    before = repos.config()
    entries = [added.find(path) for path in chosen]
    for entry in entries:  # bad options are refused before anything is written
        repo_options.apply(arguments, entry.table, entry.path, before.settings.defaults)
    for entry in entries:
        entry.watch = True
        added.save(entry)
    running = repos.tell_daemon() is not None
    config = repos.config()
    in_force = [settings for settings in config.settings.repos if settings.path in chosen]

    known = {settings.path for settings in before.settings.repos} - before.discovered
    results, lines = [], []
    for settings in in_force:
        lines.append(f"{'Updated' if settings.path in known else 'Added'} {short(settings.path)}")
        lines += view.settings_of(settings, config.settings.defaults)
        if settings.path in before.discovered and settings.build_secrets:
            names = ", ".join(settings.build_secrets)
            lines += view.row("secrets", f"it was only discovered until now; its hook will also get {names}")
        trees = None
        try:
            trees, outlook = _ask_daemon(settings, began) if running else (None, _work_out(settings, config))
        except CrewdError as error:  # the settings are saved all the same
            outlook = view.row("worktrees", f"cannot tell what will be collected: {error}")
        lines += outlook
        results.append({"path": settings.path, "worktrees": trees})
    if not running:
        lines.append("crewd is not running. Start it with `crewctl install`.")
    terminal.report(arguments, {"repos": results, "running": running}, *lines)

    for settings in in_force:
        if keys := repo_options.overruled(arguments, settings):
            cause = f"{short(paths.config('config.toml'))} sets {', '.join(keys)} for {short(settings.path)}"
            terminal.warn(f"warning: {cause}, and wins over these options; change it there")


def _ask_daemon(settings: RepoSettings, began: float) -> tuple[list[Swept], list[str]]:
    sweep = client.call("gc", paths=[settings.path], dry_run=True)  # it fetches, as the real sweep will
    trees = sweep["collected"] + sweep["kept"]
    fates = [view.Fate(tree["path"], tree["managed"], tree["gc"]["action"], tree["gc"]["due"]) for tree in trees]
    # The daemon may have swept already.
    entries = client.call("trash")["entries"]
    gone = [entry["path"] for entry in entries if entry["repo"] == settings.path and entry["removed_at"] >= began]
    [repo] = client.call("status", path=settings.path)["repos"]
    lines = view.row("base", repo["base"] or "cannot be read") + view.worktrees(settings, fates)
    return trees, lines + view.forecast(settings, fates, gone) + view.row("warning", *sweep["warnings"])


def _work_out(settings: RepoSettings, config: Config) -> list[str]:
    from crewd.collect import forecast  # slow to import, and the daemon usually answers instead

    roots, fates = Roots(settings), []
    for outlook in forecast.of_repo(locate.repo_at(settings.path), settings, config):
        path, decision = outlook.facts.worktree.path, outlook.decision
        if outlook.collected_if_merged:
            fates.append(view.Fate(path, True, "collect", None, if_merged=True))
        else:
            fates.append(view.Fate(path, roots.manages(path), decision.action or decision.upcoming, decision.due))
    return view.worktrees(settings, fates) + view.forecast(settings, fates, gone=[])
