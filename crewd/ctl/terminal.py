"""Writing for people. Everything passes through here, so nobody's branch name can steer a terminal."""

from __future__ import annotations

import functools
import json
import os
import re
import sys

from crewd.files import paths
from crewd.messages import text

TYPE_CHECKING = False  # `wait` and `status` import this file, and `typing` is slow to import
if TYPE_CHECKING:
    from argparse import Namespace
    from collections.abc import Iterable

    from rich.text import Text

Span = tuple[str, str]
"""Text and its style."""
Line = list[Span]
_WORD = re.compile(r"( *)((?:`[^`]*`|[^ ])+)")
_NARROWEST = 40


def is_fancy() -> bool:
    return sys.stdout.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def columns() -> int | None:
    """None when the output goes to a pipe or a file, and COLUMNS is not set."""
    if re.fullmatch("[1-9][0-9]{0,3}", os.environ.get("COLUMNS", "")):
        return max(_NARROWEST, int(os.environ["COLUMNS"]))
    try:
        return max(_NARROWEST, os.get_terminal_size(sys.stdout.fileno()).columns or 80)
    except (OSError, ValueError):
        return None


def width() -> int:
    return columns() or 80


def plain(line: Line) -> str:
    return "".join(text.printable(words) for words, _ in line).rstrip()


def styled(*lines: Line) -> Text:
    from rich.text import Text

    return Text("\n").join(Text.assemble(*((text.printable(words), style) for words, style in line)) for line in lines)


def show(lines: Iterable[Line]) -> None:
    if is_fancy():
        from rich.console import Console

        Console().print(styled(*lines), soft_wrap=True)
    else:
        say(*map(plain, lines))


def say(*lines: str) -> None:
    encoding = sys.stdout.encoding
    for line in lines:
        print(text.printable(line).encode(encoding, "replace").decode(encoding))


def warn(message: str) -> None:
    print(f"crewctl: {text.printable(message)}", file=sys.stderr)


def report(arguments: Namespace, result: object, *lines: str) -> None:
    """The result as JSON if that was asked for, else the lines."""
    if arguments.json:
        print(json.dumps(result))
    else:
        say(*lines)


def short(path: str) -> str:
    home = _real_home()
    return f"~{path[len(home) :]}" if paths.within(path, home) and home != "/" else path


def quoted(path: str) -> str:
    """For a command that the reader may paste."""
    return short(path) if text.shell_word(path) == path else text.shell_word(path)


@functools.cache
def _resolved(path: str) -> str:
    return paths.real(path)


def _real_home() -> str:
    return _resolved(paths.home())


def cells(words: str) -> int:
    """How many columns printable text takes."""
    if words.replace("…", "").isascii():
        return len(words)
    from rich.cells import cell_len

    return cell_len(words)


def fit(words: str, room: int, *, keep_end: int = 0) -> str:
    """Cut or pad to exactly `room` columns. A cut spares the last `keep_end` columns."""
    words = text.printable(words)
    if cells(words) > room:
        start, end = words[: room - keep_end - 1], words[len(words) - keep_end :]
        while cells(end) > keep_end:
            end = end[1:]
        while cells(f"{start}…{end}") > room:
            start = start[:-1]
        words = f"{start}…{end}"
    return words + " " * (room - cells(words))


def wrapped(words: str, first: str = "", indent: int | None = None, room: int = 0) -> list[str]:
    """`first`, then `words`, which go on under `indent` spaces. A long word or a `command` stays whole."""
    margin = " " * (len(first) if indent is None else indent)
    room = room or width()
    lines = [first]
    for number, (spaces, word) in enumerate(_WORD.findall(text.printable(words).rstrip())):
        if number == 0 or cells(lines[-1] + spaces + word) <= room:
            lines[-1] += spaces + word
        else:
            lines.append(margin + word)
    return lines


def paragraph(words: str, first: str = "", indent: int | None = None) -> list[str]:
    """Wrapped for a terminal, but one line in a pipe, where it may be searched."""
    return wrapped(words, first, indent) if columns() else [first + words]


def labelled(label: str, items: Iterable[str], room: int = 9) -> list[str]:
    """An indented label, with a paragraph beside it for each item."""
    lines: list[str] = []
    for item in items:
        lines += paragraph(item, f"  {'' if lines else label:<{room}}")
    return lines
