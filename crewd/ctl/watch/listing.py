"""The live view's table."""

from typing import ClassVar

from rich.text import Text
from textual.binding import Binding, BindingType
from textual.coordinate import Coordinate
from textual.widgets import DataTable

from crewd.ctl import terminal
from crewd.ctl.terminal import Line
from crewd.ctl.views import worktree
from crewd.ctl.watch.rows import Row

_PADDING, _SCROLLBAR, _MARK = 2, 2, 2
_LAST_COLUMN_WANTS = 20


class Listing(DataTable[Text]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("j", "cursor_down", show=False),
        Binding("k", "cursor_up", show=False),
        Binding("home,g", "scroll_top", show=False),
        Binding("end,G", "scroll_bottom", show=False),
    ]

    def __init__(self) -> None:
        super().__init__(cursor_type="row")
        self.listed: list[Row] = []
        self._widths: dict[str, int] = {}
        self._drawn: list[list[Line]] = []

    @property
    def current(self) -> Row | None:
        return self.listed[self.cursor_row] if self.cursor_row < len(self.listed) else None

    def show(self, columns: dict[str, int], rows: list[Row], marked: set[str]) -> None:
        """Redraw only what changed. The cursor stays on its worktree, so that a key never acts on another."""
        current = self.current
        widths = self._fit(columns, rows)
        room = widths["BRANCH"] - _MARK
        wanted: list[list[Line]] = []
        for row in rows:
            mark = ("* " if row.key in marked else "  ", "bold yellow")
            wanted.append([[mark, (worktree.fitted(row.name, room), "")], *row.cells])
        if widths != self._widths or len(rows) != len(self.listed):
            self._rebuild(widths, wanted)
        else:
            for number, (old, new) in enumerate(zip(self._drawn, wanted, strict=True)):
                for column, cell in enumerate(new):
                    if cell != old[column]:
                        self.update_cell_at(Coordinate(number, column), _text(cell))
        self.listed, self._widths, self._drawn = rows, widths, wanted
        place = next((number for number, row in enumerate(rows) if current and row.key == current.key), None)
        if place is not None and place != self.cursor_row:
            self.move_cursor(row=place)

    def _fit(self, columns: dict[str, int], rows: list[Row]) -> dict[str, int]:
        room = self.app.size.width - _SCROLLBAR - sum(columns.values()) - _PADDING * (len(columns) + 1)
        longest = max((len(row.name) for row in rows), default=0) + _MARK
        name = max(10, min(longest, room - _LAST_COLUMN_WANTS, room * 3 // 5))
        return {"BRANCH": name} | {title: width or max(4, room - name) for title, width in columns.items()}

    def _rebuild(self, widths: dict[str, int], rows: list[list[Line]]) -> None:
        place, scrolled = self.cursor_row, self.scroll_y
        self.clear(columns=True)
        for title, width in widths.items():
            self.add_column(f"  {title}" if title == "BRANCH" else title, width=width)
        self.add_rows(map(_text, cells) for cells in rows)
        self.move_cursor(row=place, scroll=False)
        self.scroll_to(y=scrolled, animate=False)


def _text(cell: Line) -> Text:
    words = terminal.styled(cell)
    words.no_wrap, words.overflow = True, "ellipsis"
    return words
