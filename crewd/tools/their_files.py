"""Reading other tools' files. Their faults are for those tools to report, so a broken file counts as an empty one."""

import json
import re
import tomllib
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


def has_command(settings: dict[str, Any], *keys: str) -> bool:
    """Whether any of `keys` holds a command, or a list or table of them."""
    values = [settings.get(key) for key in keys]
    return any(value.strip() if isinstance(value, str) else value for value in values)


def has_line(file: str, pattern: str) -> bool:
    """For YAML, git's format and JSON with comments, where one setting is all that matters."""
    lines = (line for line in text(file).splitlines() if not line.lstrip().startswith(("#", "//", ";")))
    return any(re.search(pattern, line) for line in lines)
