"""Putting the settings together from files, the environment and the command line."""

import functools
import os
from collections.abc import Iterable, Iterator, Sequence

from msgspec import Struct, structs

from crewd.config import added, setup_file, tables
from crewd.config.schema import Defaults, RepoSettings, Settings
from crewd.config.setup_file import Setup
from crewd.files import paths
from crewd.messages import text
from crewd.messages.errors import UsageError


class Config(Struct, frozen=True, dict=True):
    settings: Settings
    trusted_hooks: dict[str, str]
    """Repo path to the digest of the project hook file that the user trusted."""
    gc_enabled: bool
    prepare_enabled: bool
    discovered: frozenset[str] = frozenset()
    """The repos that were only discovered: the user never named them."""

    @functools.cached_property
    def repos(self) -> dict[str, RepoSettings]:
        """The watched ones, by path."""
        return {settings.path: settings for settings in self.settings.repos}

    def of(self, path: str) -> RepoSettings:
        """A repo that is not watched has the defaults."""
        return self.repos.get(path) or RepoSettings(path=path, **structs.asdict(self.settings.defaults))


def files() -> list[str]:
    """Where the settings come from, for watching. They may not exist."""
    # Their folder too: a dotfile manager makes a file a link, and may re-point it.
    return [paths.config(), paths.config("config.toml"), setup_file.file(), paths.config("repos.d"), *added.files()]


def load(
    named: Sequence[str] = (),
    flags: tables.Table | None = None,
    *,
    discovered: Iterable[str] = (),
    setup: Setup | None = None,
    pending: Sequence[added.Added] = (),
) -> Config:
    """`flags` apply to the `named` repos, or to `[defaults]` when none is named.

    `discovered` repos count only while `discover` is on. To try a change out, `setup` stands in for `setup.toml`,
    and `pending` for those repos' files in `repos.d/`.
    """
    file, setup, flags = paths.config("config.toml"), setup or setup_file.read(), flags or {}
    table = tables.merged({"discover": setup.discover, "defaults": setup.defaults}, tables.read(file))
    own_entries = table.pop("repos", [])
    settings = tables.convert(table, Settings, file)
    defaults = tables.merged(table["defaults"], _from_environment(), {} if named else flags)

    replaced = {item.path for item in pending}
    from_files = [item for item in added.read_all() if item.path not in replaced] + list(pending)
    entries = {item.path: item.without_grants() for item in from_files if item.watch}
    for path, entry in _with_paths(own_entries, settings.project_dir, file):
        entries[path] = tables.merged(entries.get(path, {}), entry)
    for path in named:
        entries[path] = tables.merged(entries.get(path, {}), flags)

    found = {*setup.repos, *discovered} if settings.discover else set()
    found -= entries.keys() | {item.path for item in from_files if item.removed}
    found = set(filter(still_exists, found))

    grants = {item.path: item.table.get("sandbox", {}) for item in from_files if item.watch}
    repos = []
    for path, entry in entries.items():
        table = tables.merged(defaults, entry, {"path": path})
        repos.append(_with_grants(tables.convert(table, RepoSettings, file), grants.get(path, {})))
    typed_defaults = tables.convert(defaults, Defaults, file)
    repos += (_without_secrets(path, typed_defaults) for path in sorted(found))
    return Config(
        structs.replace(settings, defaults=typed_defaults, repos=tuple(repos)),
        {item.path: item.trusted_hooks for item in from_files},
        gc_enabled=os.environ.get("WORKTREE_GC") != "0",
        prepare_enabled=os.environ.get("WORKTREE_BOOTSTRAP") != "0",
        discovered=frozenset(found),
    )


def _with_grants(settings: RepoSettings, granted: tables.Table) -> RepoSettings:
    """`crewctl add --host` is the fix for a refusal, so it must neither lose to other lists nor replace them."""
    joined = {
        key: tuple(dict.fromkeys([*getattr(settings.sandbox, key), *granted.get(key, ())])) for key in added.GRANTS
    }
    return structs.replace(settings, sandbox=structs.replace(settings.sandbox, **joined))


def _without_secrets(path: str, defaults: Defaults) -> RepoSettings:
    """For a repo that the user never named. The secrets are barred too, since `prepare.env` could let them in."""
    barred = (*defaults.pre_launch_env, *defaults.build_secrets, *filter(text.SECRET_NAME.search, defaults.prepare.env))
    return structs.replace(RepoSettings(path=path, **structs.asdict(defaults)), build_secrets=(), pre_launch_env=barred)


def still_exists(repo: str) -> bool:
    return os.path.exists(f"{repo}/.git") or os.path.exists(f"{repo}/HEAD")


def _with_paths(entries: object, project_dir: str, file: str) -> Iterator[tuple[str, tables.Table]]:
    """The `[[repos]]` entries of `config.toml`, each with its repo's real path."""
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise UsageError(f"{file}: repos must be a list of tables", "start each entry with [[repos]]")
    for number, entry in enumerate(entries, 1):
        source = f"{file}, repo entry {number}"
        written = os.path.expanduser(tables.convert(entry, RepoSettings, source).path)
        if not written or not (os.path.isabs(written) or project_dir):
            raise UsageError(f"{source}: path {written!r} is not absolute", "give the whole path, or set project_dir")
        yield paths.real(os.path.join(paths.home(), os.path.expanduser(project_dir), written)), entry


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
