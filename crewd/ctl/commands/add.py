"""`add`: watch repos, or change their settings."""

import os
import time
from argparse import Namespace

from msgspec import structs

from crewd.config import added
from crewd.config.schema import Defaults, RepoSettings
from crewd.ctl import client, naming, repo_options, repos, terminal
from crewd.ctl.terminal import quoted, short
from crewd.files import paths
from crewd.git import locate
from crewd.messages import text
from crewd.messages.errors import CrewdError
from crewd.prepare import plan
from crewd.wire.replies import Sweep

_ALSO_MANAGED = {"agents": "and the folders of known agent tools", "all": "and every other linked worktree"}
_VERBS = {"collect": "collects", "shelve": "shelves", "strip": "frees the dependencies of"}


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
    after = repos.config().settings
    in_force = [settings for settings in after.repos if settings.path in chosen]

    known = {settings.path for settings in before.settings.repos} - before.discovered
    results, lines = [], []
    for settings in in_force:
        lines.append(f"{'Updated' if settings.path in known else 'Added'} {short(settings.path)}")
        lines += _describe(settings, after.defaults)
        if settings.path in before.discovered and settings.build_secrets:
            lines += _row("secrets", f"it was only discovered; its hook now gets {', '.join(settings.build_secrets)}")
        # A dry run fetches first, as the real sweep will, and starts nothing.
        sweep = client.call("gc", paths=[settings.path], dry_run=True) if running else None
        results.append({"path": settings.path, "worktrees": sweep["collected"] + sweep["kept"] if sweep else None})
        if sweep:
            lines += _worktrees(settings, sweep) + _forecast(settings, sweep, began)
    if not running:
        lines.append("crewd is not running. Start it with `crewctl install`.")
        if any(settings.gc.auto for settings in in_force):
            lines += terminal.paragraph("It will then collect the managed worktrees that are merged, clean and idle.")
    terminal.report(arguments, {"repos": results, "running": running}, *lines)

    for settings in in_force:
        if keys := repo_options.overruled(arguments, settings):
            cause = f"{short(paths.config('config.toml'))} sets {', '.join(keys)} for {short(settings.path)}"
            terminal.warn(f"warning: {cause}, and wins over these options; change it there")


def _row(label: str, *items: str) -> list[str]:
    return terminal.labelled(label, items, room=11)


def _describe(settings: RepoSettings, defaults: Defaults) -> list[str]:
    roots = [", ".join(map(short, settings.roots()))]
    if settings.manage in _ALSO_MANAGED:
        roots.append(_ALSO_MANAGED[settings.manage])
    lines = _row("roots", *roots) + _row("hook", *_hook(settings, defaults))
    sandbox = settings.sandbox
    for label, granted in ("hosts", sandbox.hosts), ("may read", sandbox.read), ("may write", sandbox.write):
        if granted:
            lines += _row(label, ", ".join(granted))
    return lines


def _hook(settings: RepoSettings, defaults: Defaults) -> list[str]:
    detecting = structs.replace(settings, prepare=structs.replace(settings.prepare, detect=True))
    try:
        repo = locate.repo_at(settings.path)
        if hook := plan.hook_of(repo, settings, defaults):
            return [f"{hook.command} ({hook.layer})"]
        detected = plan.hook_of(repo, detecting, defaults)
    except CrewdError as error:
        return [str(error)]
    lines = ["none, so nothing is installed"]
    if detected:
        lines.append(f"`crewctl add {quoted(settings.path)} --detect` makes it `{detected.command}`")
    return lines


def _worktrees(settings: RepoSettings, sweep: Sweep) -> list[str]:
    trees = sweep["collected"] + sweep["kept"]
    items = [str(len(trees))]
    if outside := sorted({short(os.path.dirname(tree["path"])) for tree in trees if not tree["managed"]}):
        command = f"crewctl add {quoted(settings.path)} --manage all"
        items.append(f"those in {text.some(outside)} are left alone; `{command}` manages them")
    [repo] = client.call("status", path=settings.path)["repos"]
    return _row("base", repo["base"] or "cannot be read") + _row("worktrees", *items)


def _forecast(settings: RepoSettings, sweep: Sweep, began: float) -> list[str]:
    """The daemon may have swept already, so what has just reached the trash counts too."""
    entries = client.call("trash")["entries"]
    gone = [entry["path"] for entry in entries if entry["repo"] == settings.path and entry["removed_at"] >= began]
    lines = [f"  the first sweep collected {short(path)}" for path in gone]
    subject = "the next sweep" if settings.gc.auto else "`crewctl force-gc`"
    for tree in sweep["collected"] + sweep["kept"]:
        action = tree["done"] or tree["gc"]["action"]
        if action and tree["path"] not in gone:
            left = (tree["gc"]["due"] or 0) - time.time()
            when = f" if it stays idle for {text.span(left)}" if left > 0 else ""
            who = "a sweep" if when and settings.gc.auto else subject
            lines += terminal.paragraph(f"{who} {_VERBS[action]} {short(tree['path'])}{when}", "  ", 4)
    lines.append("  `crewctl restore PATH` undoes that" if lines else f"  {subject} collects nothing")
    for warning in sweep["warnings"]:
        lines += terminal.paragraph(f"warning: {warning}", "  ", 4)
    return lines
