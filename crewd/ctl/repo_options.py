"""From the options of `add` to a repo's own table of settings."""

import operator
import os
from argparse import Namespace

from crewd.config import roots, tables
from crewd.config.schema import Defaults, RepoSettings
from crewd.config.tables import Table
from crewd.messages.errors import UsageError
from crewd.tools import root

_VALUES = {
    "prepare": "hooks.prepare_worktree",
    "runner": "runner",
    "manage": "manage",
    "detect": "prepare.detect",
    "warm": "prepare.warm",
}
_LISTS = {"root": "worktree_roots", "host": "sandbox.hosts", "read": "sandbox.read", "write": "sandbox.write"}


def apply(arguments: Namespace, table: Table, repo: str, defaults: Defaults) -> None:
    _check(arguments, repo)
    for option in arguments.unset:
        _put(table, (_VALUES | _LISTS)[option], None)
    for option, key in _VALUES.items():
        if (value := getattr(arguments, option)) is not None:
            _put(table, key, value)
    for option, key in _LISTS.items():
        more, fewer = getattr(arguments, option), getattr(arguments, f"no_{option}")
        if not more and not fewer:
            continue
        # A repo's roots replace those in [defaults], so they start as a copy. The sandbox's lists add up.
        inherited = list(defaults.worktree_roots) if option == "root" else []
        items = _get(table, key, inherited)
        for unwanted in fewer:
            left = [item for item in items if _meaning(option, item, repo) != _meaning(option, unwanted, repo)]
            if left == items:
                hint = f"it has {', '.join(items)}" if items else "any in config.toml are changed there"
                raise UsageError(f"`crewctl add` has not given {repo} the {option} {unwanted}", hint)
            items = left
        items = list(dict.fromkeys([*items, *more]))
        _put(table, key, None if items == inherited else items)
    tables.convert(table, RepoSettings, "the options")


def overruled(arguments: Namespace, settings: RepoSettings) -> list[str]:
    """The keys for which the repo's entry in `config.toml` says otherwise, and wins."""
    keys = []
    for option, key in _VALUES.items():
        if getattr(arguments, option) not in (None, operator.attrgetter(key)(settings)):
            keys.append(key)
    for option, key in _LISTS.items():
        in_force = set(operator.attrgetter(key)(settings))
        more = set(getattr(arguments, option))
        if more - in_force or in_force & set(getattr(arguments, f"no_{option}")) - more:
            keys.append(key)
    return keys


def _check(arguments: Namespace, repo: str) -> None:
    for option in _LISTS:
        if not all(item.strip() for item in getattr(arguments, option)):
            raise UsageError(f"--{option} is empty", f"to clear them all, use `--unset {option}`")
    for value in [arguments.prepare or "", *(item for option in _LISTS for item in getattr(arguments, option))]:
        if any("\udc80" <= character <= "\udcff" for character in value):
            raise UsageError(f"the settings cannot hold {value}, which is not UTF-8")
    for written in arguments.root:
        roots.refuse_home(written, repo)


def _meaning(option: str, item: str, repo: str) -> str:
    """The same for any two ways to write one item."""
    return item.lower() if option == "host" else os.path.realpath(root.expand(item, repo))


def _get(table: Table, key: str, default: list[str]) -> list[str]:
    section, _, name = key.rpartition(".")
    return list((table.get(section, {}) if section else table).get(name, default))


def _put(table: Table, key: str, value: object) -> None:
    """None takes the key out."""
    section, _, name = key.rpartition(".")
    holder = table.setdefault(section, {}) if section else table
    if value is None:
        holder.pop(name, None)
    else:
        holder[name] = value
    if section and not holder:
        del table[section]
