"""`add`: watch repos, or change their settings."""

import os
import shlex
from argparse import Namespace

from crewd.config import added, load, lockfiles, tables
from crewd.config.schema import Defaults, RepoSettings
from crewd.ctl import client, repos, terminal
from crewd.ctl.terminal import quoted, short
from crewd.files import paths
from crewd.git import locate
from crewd.messages import text
from crewd.messages.errors import CrewdError
from crewd.prepare import plan
from crewd.wire.replies import Status


def add(arguments: Namespace) -> None:
    chosen = list(dict.fromkeys(locate.repo_around(path).path for path in arguments.paths or ["."]))
    load.load()  # broken settings are reported before anything is written
    flags = tables.from_flags(arguments.prepare, arguments.runner)
    if arguments.warm is not None:
        flags["prepare"] = {"warm": arguments.warm}
    roots = [root if root.startswith(("~", "{repo}")) else os.path.abspath(root) for root in arguments.root]
    for path in chosen:
        entry = added.find(path)
        entry.watch, entry.table = True, tables.merged(entry.table, flags)
        if roots:
            entry.table["worktree_roots"] = list(dict.fromkeys([*entry.table.get("worktree_roots", []), *roots]))
        added.save(entry)
    config, running = load.load(), repos.tell_daemon()
    results, lines = [], []
    for settings in config.settings.repos:
        if settings.path in chosen:
            snapshot = client.call("status", path=settings.path, refresh=True) if running else None
            results.append({"path": settings.path, "worktrees": snapshot and snapshot["worktrees"]})
            lines += _describe(settings, config.settings.defaults, snapshot)
            if arguments.prepare not in (None, settings.hooks.prepare_worktree) or arguments.runner not in (
                None,
                settings.runner,
            ):
                lines.append(
                    f"  note: this repo's entry in {short(paths.config('config.toml'))} wins over these options"
                )
    if not running:
        lines.append("crewd is not running. Start it with `crewctl install`.")
    terminal.report(arguments, {"repos": results, "running": running}, *lines)


def _describe(settings: RepoSettings, defaults: Defaults, snapshot: Status | None) -> list[str]:
    lines = [f"Added {short(settings.path)}", f"  roots      {', '.join(map(short, settings.roots()))}"]
    try:
        steps = plan.plan(settings.path, settings, defaults)
        hook = f"{steps.hook.command} ({steps.hook.layer})" if steps.hook else "none, so nothing is installed"
        lines.append(f"  hook       {hook}")
        if not steps.hook and (found := lockfiles.found_in(steps.cwd)):
            command = f"crewctl add {quoted(settings.path)} --prepare {shlex.quote(found[0].install)}"
            lines.append(f"             it has {found[0].name}; try `{command}`")
    except CrewdError as error:
        lines.append(f"  hook       {error}")
    if snapshot:
        trees = snapshot["worktrees"]
        lines += [f"  base       {snapshot['repos'][0]['base']}", f"  worktrees  {len(trees)}"]
        if outside := sorted({short(os.path.dirname(tree["path"])) for tree in trees if not tree["managed"]}):
            lines.append(f"             those in {text.some(outside)} are left alone; --root manages them")
        going = [tree for tree in trees if tree["gc"]["action"] == "collect"]
        sweep = "the next sweep" if settings.gc.auto else "`crewctl force-gc`"
        lines += (f"  {sweep} collects {short(tree['path'])}{' once idle' * bool(tree['gc']['due'])}" for tree in going)
        lines += [f"  {sweep} collects nothing"] * (not going) + ["  `crewctl restore PATH` undoes that"] * bool(going)
    return lines
