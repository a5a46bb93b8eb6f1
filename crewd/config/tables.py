"""From TOML text to typed settings, with errors that name the file and the key."""

import difflib
import functools
import re
import tomllib
from collections.abc import Iterator
from typing import Any, TypeVar

import msgspec

from crewd.config.runner_names import RUNNER_NAMES
from crewd.config.schema import Duration
from crewd.files import documents
from crewd.messages import text
from crewd.messages.errors import UsageError

VERSION = 1
Table = dict[str, Any]
_Shape = TypeVar("_Shape", bound=msgspec.Struct)
_CHOICES = {"runner": ", ".join(RUNNER_NAMES), "manage": "roots, agents, all", "network": '"registries", true, false'}
_LONG_KEY = re.compile(
    rf"""^[ \t\[]*(?:(?:[\w-]++|"[^"\n]*+"|'[^'\n]*+')[ \t]*+\.[ \t]*+){{{documents.MAX_DEPTH}}}""", re.M
)


def read(path: str) -> Table:
    content = documents.read_text(path) or ""
    try:
        if _LONG_KEY.search(content):  # tomllib's cost is quadratic in a key's length
            raise RecursionError
        return tomllib.loads(content)
    except RecursionError:
        raise UsageError(f"{path} is nested deeper than the limit of {documents.MAX_DEPTH} levels") from None
    except ValueError as error:
        fault = text.command_fault(content)
        raise UsageError(f"{path} is not valid TOML: {error}", f"it {fault}" if fault else "") from None


def read_versioned(path: str) -> Table:
    """A file that crewctl wrote, without its `version`."""
    table = read(path)
    if table.pop("version", VERSION) != VERSION:
        raise UsageError(f"{path} was written by a newer crewd", "upgrade crewd")
    return table


@functools.cache
def keys(shape: type[msgspec.Struct]) -> tuple[str, ...]:
    """Every dotted key that `shape` takes."""
    found: list[str] = []
    for field in msgspec.structs.fields(shape):
        nested = isinstance(field.default, msgspec.Struct)
        found += [f"{field.name}.{key}" for key in keys(field.type)] if nested else [field.name]
    return tuple(found)


def _leaves(table: Table, known: tuple[str, ...], prefix: str = "") -> Iterator[tuple[str, object]]:
    for name, value in table.items():
        if isinstance(value, dict) and prefix + name not in known and prefix.count(".") < 3:
            yield from _leaves(value, known, f"{prefix}{name}.")
        else:
            yield prefix + (f'"{name}"' if "." in name else name), value


def _duration(kind: type, value: object) -> Duration:
    if not isinstance(value, str):
        raise TypeError('Expected a duration in quotes, like "30m"')
    return Duration(text.parse_duration(value))


def _with_off_as_none(table: Table) -> Table:
    """TOML has no null, so `false` turns off a wait that a weaker layer has turned on."""
    result: Table = {}
    for key, value in table.items():
        if key in ("defaults", "gc") and isinstance(value, dict):
            value = _with_off_as_none(value)
        result[key] = None if key in ("empty_after", "strip_after", "shelve_after") and value is False else value
    return result


def convert(table: Table, shape: type[_Shape], source: str) -> _Shape:
    known = keys(shape)
    for key, value in _leaves(table, known):
        if key.startswith("defaults.unsandboxed_hooks"):
            raise UsageError(f"{source}: unsandboxed_hooks is not allowed in [defaults]", "move it to a repo's entry")
        if key not in known and not any(name.startswith(f"{key}.") for name in known):
            nearest = difflib.get_close_matches(key[:80], known, n=1, cutoff=0)[0]
            raise UsageError(f"{source}: unknown key {key[:80]}", f"did you mean {nearest}?")
        if any(isinstance(item, str) and "\0" in item for item in (value if isinstance(value, list) else [value])):
            raise UsageError(f"{source}: {key} holds a NUL character")
        if key.endswith(("prepare_worktree", "warm_after")) and (fault := text.command_fault(str(value))):
            raise UsageError(f"{source}: {key} {fault}")
    try:
        return msgspec.convert(_with_off_as_none(table), shape, dec_hook=_duration)
    except msgspec.ValidationError as error:
        cause, _, key = str(error).partition(" - at `$.")
        key = key.rstrip("`")
        choices = _CHOICES.get(key.rpartition(".")[2])
        where = f"{source}: {key}" if key else source
        raise UsageError(f"{where}: {cause[:200]}", f"choose one of {choices}" if choices else "") from None


def merged(*tables: Table) -> Table:
    """Later tables win, key by key."""
    result: Table = {}
    for table in tables:
        for key, value in table.items():
            both = isinstance(value, dict) and isinstance(result.get(key), dict)
            result[key] = merged(result[key], value) if both else value
    return result


def from_flags(prepare: str | None, runner: str | None) -> Table:
    table: Table = {}
    if prepare is not None:
        table["hooks"] = {"prepare_worktree": prepare}
    if runner:
        table["runner"] = runner
    return table
