"""Reading files that people edit, within limits, and writing files whole."""

import glob
import json
import os
import stat
import tempfile
from typing import Any, NoReturn

from crewd.files import paths
from crewd.messages import text
from crewd.messages.errors import UsageError

MAX_BYTES = 1_000_000
MAX_DEPTH = 64
_DRAFT = ".draft-"


def read_bytes(path: str, limit: int = MAX_BYTES) -> bytes | None:
    """The file's content, or None when it does not exist."""
    try:
        # Non-blocking, or a named pipe in the file's place would hang the reader.
        with open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK)) as file:
            if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
                raise UsageError(f"{path} is not a regular file")
            content = file.read(limit + 1)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    if len(content) > limit:
        raise UsageError(f"{path} is larger than the limit of {text.size(limit)}")
    return content


def decode(content: bytes, source: str) -> str:
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise UsageError(f"{source}: line {line} is not UTF-8 text", "save the file as UTF-8") from None


def read_text(path: str) -> str | None:
    content = read_bytes(path)
    return None if content is None else decode(content, path)


def _reject_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a JSON value")


def parse_json(content: bytes, source: str) -> Any:
    too_deep = UsageError(f"{source} is nested deeper than the limit of {MAX_DEPTH} levels")
    try:
        document = json.loads(decode(content, source), parse_constant=_reject_constant)
    except RecursionError:
        raise too_deep from None
    except ValueError as error:
        raise UsageError(f"{source} is not valid JSON: {error}", "JSON allows no comments or trailing commas") from None
    level = [document]
    for _ in range(MAX_DEPTH + 1):
        level = [
            child
            for value in level
            if isinstance(value, dict | list)
            for child in (value.values() if isinstance(value, dict) else value)
        ]
        if not level:
            return document
    raise too_deep


def drafts(folder: str) -> list[str]:
    """What `write_whole` left in `folder` when it was killed. Only for a time when nothing is writing there."""
    return glob.glob(f"{glob.escape(folder)}/{_DRAFT}*")


def write_whole(path: str, content: bytes, *, mode: int = 0o600, durable: bool = True) -> None:
    """Replace `path` in one step. `durable` also makes the change outlast a power cut."""
    folder = paths.make_private(os.path.dirname(path))
    descriptor, draft = tempfile.mkstemp(dir=folder, prefix=_DRAFT)
    try:
        with open(descriptor, "wb") as file:
            os.fchmod(descriptor, mode)
            file.write(content)
            file.flush()
            if durable:
                os.fsync(descriptor)
        os.replace(draft, path)
    except BaseException:
        os.unlink(draft)
        raise
