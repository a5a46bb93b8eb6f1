"""Tables, drawn by rich. `status` pads its own rows: rich takes a second for every thousand."""

from collections.abc import Sequence

from crewd.ctl import terminal

_RIGHT_ALIGNED = ("SIZE", "IDLE", "AGE")
_UNLIMITED = 10_000


def lines(headers: Sequence[str], rows: Sequence[Sequence[str | list[str]]], indent: int = 0) -> list[str]:
    """A cell is one line or several. The last column wraps between words, on a terminal."""
    from rich.console import Console  # here, so that `--json` does not pay for it
    from rich.table import Table

    table = Table(box=None, pad_edge=False, padding=(0, 1))
    cells = [[terminal.styled(*([(line, "")] for line in _lines_of(cell))) for cell in row] for row in rows]
    for header in headers[:-1]:
        table.add_column(header, justify="right" if header in _RIGHT_ALIGNED else "left", no_wrap=True)
    # A path is never broken, so that it can be copied.
    longest_word = max((terminal.cells(word) for row in cells for word in row[-1].plain.split()), default=0)
    table.add_column(headers[-1], min_width=longest_word)
    for row in cells:
        table.add_row(*row)
    console = Console(width=_UNLIMITED)
    others = sum(
        max([terminal.cells(header), *(row[number].cell_len for row in cells)]) + 2
        for number, header in enumerate(headers[:-1])
    )
    room = max((terminal.columns() or _UNLIMITED) - indent, others + longest_word)
    drawn = console.render_lines(table, console.options.update_width(room), pad=False)
    return [(" " * indent + "".join(segment.text for segment in line)).rstrip() for line in drawn]


def _lines_of(cell: str | list[str]) -> list[str]:
    return [cell] if isinstance(cell, str) else cell
