"""Putting the settings together from files, the environment and the command line."""

import os
from collections.abc import Sequence

from msgspec import Struct, structs

from crewd.config import added, tables
from crewd.config.schema import Defaults, RepoSettings, Settings
from crewd.files import paths
from crewd.messages import text
from crewd.messages.errors import UsageError


class Config(Struct, frozen=True):
    settings: Settings
    trusted_hooks: dict[str, str]
    """Repo path to the digest of the project hook file that the user trusted."""
    gc_enabled: bool
    prepare_enabled: bool


def load(named: Sequence[str] = (), flags: tables.Table | None = None) -> Config:
    """`flags` apply to the `named` repos, or to `[defaults]` when none is named."""
    file = paths.config("config.toml")
    table = tables.read(file)
    own_entries = table.pop("repos", [])
    if not isinstance(own_entries, list) or not all(isinstance(entry, dict) for entry in own_entries):
        raise UsageError(f"{file}: repos must be a list of tables", "start each entry with [[repos]]")
    settings = tables.convert(table, Settings, file)
    defaults = tables.merged(table.get("defaults", {}), _from_environment(), {} if named else flags or {})
    project_dir = os.path.join(paths.home(), os.path.expanduser(settings.project_dir))

    from_files = added.read_all()
    entries = {item.path: item.table for item in from_files if item.watch}
    for number, entry in enumerate(own_entries, 1):
        source = f"{file}, repo entry {number}"
        written = os.path.expanduser(tables.convert(entry, RepoSettings, source).path)
        if not written or not (os.path.isabs(written) or settings.project_dir):
            raise UsageError(f"{source}: path {written!r} is not absolute", "give the whole path, or set project_dir")
        path = os.path.realpath(os.path.join(project_dir, written))
        entries[path] = tables.merged(entries.get(path, {}), entry)
    for path in named:
        entries[path] = tables.merged(entries.get(path, {}), flags or {})

    repos = tuple(
        tables.convert(tables.merged(defaults, entry, {"path": path}), RepoSettings, file)
        for path, entry in entries.items()
    )
    return Config(
        structs.replace(settings, defaults=tables.convert(defaults, Defaults, file), repos=repos),
        {item.path: item.trusted_hooks for item in from_files},
        gc_enabled=os.environ.get("WORKTREE_GC") != "0",
        prepare_enabled=os.environ.get("WORKTREE_BOOTSTRAP") != "0",
    )


def _from_environment() -> tables.Table:
    table = tables.from_flags(os.environ.get("AGENTIC_WORKTREE_BOOTSTRAP_CMD") or None, None)
    if globs := os.environ.get("AGENTIC_WORKTREE_ENV_GLOBS"):
        table["prepare"] = {"copy": [glob for glob in globs.split(":") if glob]}
    if minutes := os.environ.get("WORKTREE_GC_GRACE_MIN"):
        try:
            text.parse_duration(f"{float(minutes):f}m")
        except ValueError:
            raise UsageError(f"WORKTREE_GC_GRACE_MIN is {minutes!r}", "set it to a number of minutes") from None
        table["gc"] = {"activity_window": f"{float(minutes):f}m"}
    return table
