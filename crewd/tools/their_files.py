"""Reading other tools' files. Their faults are for those tools to report, so a broken file counts as an empty one."""

import contextlib
import json
import os
import re
import tomllib
from collections.abc import Iterator
from typing import Any

from crewd.files import documents
from crewd.messages.errors import UsageError

_MAX_BYTES = 64_000_000  # ~/.claude.json grows with its user's history


def text(file: str) -> str:
    try:
        return (documents.read_bytes(file, _MAX_BYTES) or b"").decode("utf-8-sig", "surrogateescape")
    except UsageError:
        return ""


def table(file: str, *keys: str) -> dict[str, Any]:
    """The table under `keys` in a JSON or TOML file."""
    parse = tomllib.loads if file.endswith(".toml") else json.loads
    try:
        found = parse(text(file))
        for key in keys:
            found = found[key]
    except (ValueError, LookupError, TypeError, RecursionError):
        return {}
    return found if isinstance(found, dict) else {}


def last_record(file: str, *kinds: str) -> object:
    """The last line of a transcript in JSON Lines whose `type` is one of `kinds`."""
    marks = [f'"{kind}"'.encode() for kind in kinds]
    with contextlib.suppress(OSError):
        for line in _lines_backwards(file):
            if any(mark in line for mark in marks):
                with contextlib.suppress(ValueError, LookupError, TypeError, RecursionError):
                    if (record := json.loads(line))["type"] in kinds:
                        return record
    return None


def _lines_backwards(file: str) -> Iterator[bytes]:
    with open(file, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK)) as stream:
        end, partial = stream.seek(0, os.SEEK_END), b""
        while end and len(partial) < _MAX_BYTES:
            start = stream.seek(max(0, end - max(1 << 18, len(partial))))
            partial, *whole = (stream.read(end - start) + partial).split(b"\n")
            yield from reversed(whole)
            end = start
        yield partial


def path_in(record: object, *keys: str) -> str | None:
    for key in keys:
        record = record.get(key) if isinstance(record, dict) else None
    return record if isinstance(record, str) and os.path.isabs(record) and "\0" not in record else None


def has_command(settings: dict[str, Any], *keys: str) -> bool:
    """Whether any of `keys` holds a command, or a list or table of them."""
    values = [settings.get(key) for key in keys]
    return any(value.strip() if isinstance(value, str) else value for value in values)


def has_line(file: str, pattern: str) -> bool:
    """For YAML, git's format and JSON with comments, where one setting is all that matters."""
    lines = (line for line in text(file).splitlines() if not line.lstrip().startswith(("#", "//", ";")))
    return any(re.search(pattern, line) for line in lines)
