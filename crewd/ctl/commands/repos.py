"""`add`, `remove`, `trust` and `reload`. They write the settings themselves, so they work before the daemon runs."""

import contextlib
import os
import shlex
from argparse import Namespace

from crewd.config import added, load, lockfiles, tables
from crewd.config import trust as trusting
from crewd.config.schema import Defaults, RepoSettings
from crewd.ctl import client, naming, terminal
from crewd.ctl.terminal import Json, quoted, short
from crewd.files import documents, paths
from crewd.git import locate
from crewd.messages import text
from crewd.messages.errors import CrewdError, NoDaemonError
from crewd.prepare import plan
from crewd.store import records


def _tell_daemon() -> bool:
    with contextlib.suppress(NoDaemonError):
        client.call("reload")
        return True
    return False


def add(arguments: Namespace) -> None:
    repos = list(dict.fromkeys(locate.repo_around(path).path for path in arguments.paths or ["."]))
    load.load()  # broken settings are reported before anything is written
    flags = tables.from_flags(arguments.prepare, arguments.runner)
    if arguments.warm is not None:
        flags["prepare"] = {"warm": arguments.warm}
    roots = [root if root.startswith(("~", "{repo}")) else os.path.abspath(root) for root in arguments.root]
    for path in repos:
        entry = added.find(path)
        entry.watch, entry.table = True, tables.merged(entry.table, flags)
        if roots:
            entry.table["worktree_roots"] = list(dict.fromkeys([*entry.table.get("worktree_roots", []), *roots]))
        added.save(entry)
    config, running = load.load(), _tell_daemon()
    results, lines = [], []
    for settings in config.settings.repos:
        if settings.path in repos:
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


def _describe(settings: RepoSettings, defaults: Defaults, snapshot: Json | None) -> list[str]:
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


def _repo_path(path: str) -> str:
    """A repo that has been deleted can still be named."""
    real = os.path.realpath(path)
    known = {entry.path for entry in added.read_all()}
    return real if real in known else locate.repo_around(path).path


def remove(arguments: Namespace) -> None:
    entries = [added.find(_repo_path(path)) for path in arguments.paths]
    in_file = f"delete its entry in {paths.config('config.toml')}"
    known = {repo.path for repo in load.load().settings.repos}
    for entry in entries:
        if not entry.watch:
            raise CrewdError(f"{entry.path} was not added with `crewctl add`", in_file if entry.path in known else "")
    for entry in entries:
        entry.watch, entry.trusted_hooks = False, ""
        added.save(entry)
    _tell_daemon()
    still = {repo.path for repo in load.load().settings.repos}
    lines = []
    for entry in entries:
        if entry.path not in still:
            records.forget(entry.path)
        lines.append(f"Removed {short(entry.path)}" + f", but it is still watched; {in_file}" * (entry.path in still))
    terminal.report(arguments, {"removed": [entry.path for entry in entries]}, *lines)


def trust(arguments: Namespace) -> None:
    entry = added.find(_repo_path(arguments.path or "."))
    file = os.path.join(entry.path, load.load().settings.conditional_hooks.project_file)
    entry.trusted_hooks, lines = "", [f"No longer trusting {short(file)}."]
    if arguments.name == "trust":
        from crewd.conditional_hooks import format

        if (content := documents.read_bytes(file)) is None:
            raise CrewdError(f"there is no {file} to trust")
        hooks, warnings = format.parse(content, file)
        entry.trusted_hooks = trusting.digest(content)
        lines = [f"Trusting {short(file)} as it is now. These run on the host:"]
        lines += (
            f"  {name}: {hook.definition.run.command if hook.definition.enabled else 'disabled'}"
            for name, hook in hooks.items()
        )
        lines += (f"warning: {warning}" for warning in warnings)
    added.save(entry)
    _tell_daemon()
    terminal.report(arguments, {"repo": entry.path, "file": file, "trusted": bool(entry.trusted_hooks)}, *lines)


def reload(arguments: Namespace) -> None:
    result = client.call("reload")
    terminal.report(arguments, result, f"Settings reloaded: {text.count(len(result['repos']), 'repo')}.")


def conditional_hooks(arguments: Namespace) -> None:
    result = client.call("conditional_hooks", path=naming.absolute(arguments.path))
    terminal.report(
        arguments,
        result,
        *(f"{source['label']:<9} {source['status']:<10} {short(source['path'])}" for source in result["sources"]),
        *(f"{kind:<9} {', '.join(result[kind]) or 'none'}" for kind in ("active", "disabled")),
        *(f"warning: {warning}" for warning in result["warnings"]),
    )
