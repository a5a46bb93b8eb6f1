"""Typed JSON files that carry their format's version."""

import json
from typing import TypeVar

import msgspec

from crewd.files import documents
from crewd.messages.errors import CrewdError

VERSION = 1
_Shape = TypeVar("_Shape")


def write(path: str, value: msgspec.Struct, *, durable: bool = True) -> None:
    # The standard encoder, since msgspec's refuses file names that are not UTF-8.
    content = json.dumps({"version": VERSION, **msgspec.to_builtins(value)})
    documents.write_whole(path, content.encode(), durable=durable)


def read(path: str, shape: type[_Shape]) -> _Shape | None:
    """None when the file is absent or damaged. A later format is an error, so that nothing overwrites it."""
    try:
        with open(path, "rb") as file:
            document = json.load(file)
        if document["version"] > VERSION:
            raise CrewdError(f"{path} was written by a newer crewd", "upgrade crewd")
        return msgspec.convert(document, shape)
    except (FileNotFoundError, NotADirectoryError, ValueError, TypeError, KeyError, msgspec.ValidationError):
        return None
