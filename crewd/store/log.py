"""The daemon's log: one JSON object a line, with a constant message and fields."""

import json
import logging
import logging.handlers
import os
import time
import traceback
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

from crewd.files import paths
from crewd.messages import text
from crewd.messages.errors import CrewdError, UnexpectedError

_BACKUPS = 4
_MAX_BYTES = 2_000_000
_logger = logging.getLogger("crewd")


class Line(NamedTuple):
    """For a caller that may not write yet."""

    level: Literal["info", "warning"]
    message: str
    fields: dict[str, object]


def write(*lines: Line) -> None:
    for level, message, fields in lines:
        (info if level == "info" else warning)(message, **fields)


def info(message: str, **fields: object) -> None:
    _logger.info(message, extra={"fields": fields})


def warning(message: str, **fields: object) -> None:
    _logger.warning(message, extra={"fields": fields})


def bug(**fields: object) -> None:
    """Call it while handling an exception that nothing expected."""
    _logger.exception("unexpected error", extra={"fields": fields})


def result_or_error(work: Callable[[], object], **fields: object) -> object:
    """Never raises, so that one broken job or request stops nothing else. A bug is logged, with `fields`."""
    try:
        return work()
    except CrewdError as error:
        return error
    except OSError as error:
        return CrewdError(str(error))
    except Exception as error:
        bug(**fields)
        return UnexpectedError(f"unexpected {error!r}", "see `crewctl logs`")


def describe(entry: dict[str, Any]) -> str:
    """An entry as one line for people."""
    fields = {key: value for key, value in entry.items() if key not in ("time", "level", "message") and value}
    subject = fields.pop("worktree", None) or fields.get("repo", "")
    fields.pop("repo", None)
    words = [
        time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(entry["time"])),
        ("" if entry["level"] == "info" else f"{entry['level']}: ") + entry["message"],
        subject,
        *(f"{key}={value}" for key, value in fields.items()),
    ]
    return text.printable("  ".join(filter(None, words)))


def _entry(record: logging.LogRecord) -> dict[str, Any]:
    entry = {"time": round(record.created, 3), "level": record.levelname.lower(), "message": record.getMessage()}
    trace = {"traceback": "".join(traceback.format_exception(*record.exc_info))} if record.exc_info else {}
    fields = getattr(record, "fields", {}) | trace
    return entry | {
        key: text.without_logins(value) if isinstance(value, str) else value for key, value in fields.items()
    }


class _AsJson(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return json.dumps(_entry(record))


class _AsText(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return describe(_entry(record))


def start(*, quiet: bool) -> None:
    """Log to stderr, and to rotating files when the disk allows."""
    logging.raiseExceptions = False
    _logger.setLevel(logging.INFO)
    on_stderr = logging.StreamHandler()
    on_stderr.setFormatter(_AsText())
    in_files = logging.handlers.RotatingFileHandler(paths.event_log(), "a", _MAX_BYTES, _BACKUPS, delay=True)
    in_files.setFormatter(_AsJson())
    logging.getLogger().handlers = [in_files] if quiet else [in_files, on_stderr]
    try:
        paths.make_private(os.path.dirname(paths.event_log()))
    except OSError as error:
        logging.getLogger().handlers = [on_stderr]
        warning("cannot write the log", error=str(error))
