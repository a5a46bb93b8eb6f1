"""Writing for people. Everything passes through here, so nobody's branch name can steer a terminal."""

import json
import os
import re
import shlex
import sys
from argparse import Namespace
from collections.abc import Iterable
from typing import Any

from crewd.files import paths
from crewd.messages import text

Json = dict[str, Any]
Span = tuple[str, str]
"""Text and its style."""
Line = list[Span]
_WORD = re.compile(r"(?:`[^`]*`|[^ ])+")


def is_fancy() -> bool:
    return sys.stdout.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def plain(line: Line) -> str:
    return "".join(text.printable(words) for words, _ in line).rstrip()


def styled(lines: Iterable[Line]) -> Any:
    from rich.text import Text

    return Text("\n").join(Text.assemble(*((text.printable(words), style) for words, style in line)) for line in lines)


def show(lines: list[Line]) -> None:
    if is_fancy():
        from rich.console import Console

        Console().print(styled(lines), soft_wrap=True)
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
    print(json.dumps(result)) if arguments.json else say(*lines)


def short(path: str) -> str:
    home = os.path.realpath(paths.home())
    return f"~{path[len(home) :]}" if paths.within(path, home) and home != "/" else path


def quoted(path: str) -> str:
    """For a command that the reader may paste."""
    return short(path) if shlex.quote(path) == path else shlex.quote(path)


def width() -> int:
    """The terminal's columns, or 80 in a pipe."""
    try:
        return max(40, os.get_terminal_size(sys.stdout.fileno()).columns or 80)
    except (OSError, ValueError):
        return 80


def wrapped(words: str, first: str = "", indent: int | None = None) -> list[str]:
    """`first`, then `words`, which go on under `indent` spaces. A path or a `command` stays whole, to be copied."""
    margin = " " * (len(first) if indent is None else indent)
    room = width()
    lines = [first]
    for number, word in enumerate(_WORD.findall(text.printable(words))):
        if number == 0:
            lines[-1] += word
        elif len(lines[-1]) + 1 + len(word) <= room:
            lines[-1] += f" {word}"
        else:
            lines.append(margin + word)
    return lines


def fit(words: str, width: int) -> str:
    """Cut or pad to exactly `width` columns."""
    words = text.printable(words)
    if words.isascii():
        return words.ljust(width) if len(words) <= width else words[: width - 1] + "…"
    from rich.cells import cell_len, set_cell_size

    return set_cell_size(words, width) if cell_len(words) <= width else set_cell_size(words, width - 1) + "…"
