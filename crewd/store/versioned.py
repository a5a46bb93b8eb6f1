"""Typed JSON files that carry their format's version."""

import json
from collections.abc import Callable
from typing import Any, TypeVar

import msgspec

from crewd.files import documents
from crewd.messages.errors import CrewdError

_Shape = TypeVar("_Shape")
Document = dict[str, Any]


def write(path: str, value: msgspec.Struct, *, version: int = 1, durable: bool = True) -> None:
    # The standard encoder, since msgspec's refuses file names that are not UTF-8.
    content = json.dumps({"version": version, **msgspec.to_builtins(value)})
    documents.write_whole(path, content.encode(), durable=durable)


def read(
    path: str, shape: type[_Shape], *, version: int = 1, migrate: Callable[[Document], Document] | None = None
) -> _Shape | None:
    """None when the file is absent or damaged. A later format is an error, so that nothing overwrites it.

    `migrate` turns a document of any earlier version into one of this `version`.
    """
    try:
        with open(path, "rb") as file:
            document = json.load(file)
        if document["version"] > version:
            raise CrewdError(f"{path} was written by a newer crewd", "upgrade crewd")
        if document["version"] < version and migrate:
            document = migrate(document)
        return msgspec.convert(document, shape)
    except (
        FileNotFoundError,
        NotADirectoryError,
        ValueError,
        TypeError,
        KeyError,
        AttributeError,
        msgspec.MsgspecError,
    ):
        return None
