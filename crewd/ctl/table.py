"""Tables, drawn by rich. `status` pads its own rows: for 500 that takes 6 ms, and rich 200."""

from collections.abc import Sequence

from crewd.ctl import terminal
from crewd.messages import text

_RIGHT_ALIGNED = ("SIZE", "IDLE", "AGE")
_GAP = 2
_UNLIMITED = 100_000


def lines(headers: Sequence[str], rows: Sequence[Sequence[str]], indent: int = 0) -> list[str]:
    """What a row has beyond the headers goes under its last cell. That column wraps, on a terminal."""
    from rich.console import Console  # here, so that `--json` does not pay for it
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, pad_edge=False)
    for header in headers:
        table.add_column(header, justify="right" if header in _RIGHT_ALIGNED else "left", no_wrap=True)
    last = len(headers) - 1
    used = indent + sum(max(terminal.cells(row[column]) for row in (headers, *rows)) + _GAP for column in range(last))
    room = max(20, (terminal.columns() or _UNLIMITED) - used)
    for row in rows:
        # rich's own wrapping would break a path or a command, which the reader may want to copy.
        wrapped = [line for words in row[last:] for line in terminal.wrapped(words, room=room)]
        table.add_row(*(Text(text.printable(cell)) for cell in row[:last]), Text("\n".join(wrapped)))
    drawn = Console(width=_UNLIMITED).render_lines(table, pad=False)
    return [(" " * indent + "".join(segment.text for segment in line)).rstrip() for line in drawn]
