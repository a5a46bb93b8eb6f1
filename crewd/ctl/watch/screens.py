"""What opens over the live view's table."""

from collections.abc import Callable
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import VerticalScroll
from textual.screen import ModalScreen
from textual.widgets import Footer, Static

from crewd.messages import text


def plain(lines: list[str]) -> Text:
    """A `Text`, since Textual would read markup in a string."""
    return Text("\n".join(map(text.printable, lines)))


class _Sheet(ModalScreen[bool]):
    DEFAULT_CSS = "VerticalScroll { padding: 0 1; background: $background; }"

    def __init__(self, lines: list[str]) -> None:
        super().__init__()
        self.body = Static(plain(lines))

    def compose(self) -> ComposeResult:
        yield VerticalScroll(self.body)
        yield Footer()


class Page(_Sheet):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape,q,enter", "dismiss", "Back")]


class GrowingPage(Page):
    """It stays at its end as `read` gives more."""

    def __init__(self, read: Callable[[], list[str]]) -> None:
        self._read, self._lines = read, read()
        super().__init__(self._lines)

    def on_mount(self) -> None:
        self.call_after_refresh(self.query_one(VerticalScroll).scroll_end, animate=False)
        self.set_interval(0.5, self._grow)

    def _grow(self) -> None:
        lines, view = self._read(), self.query_one(VerticalScroll)
        if lines != self._lines:
            at_end = view.is_vertical_scroll_end
            self._lines = lines
            self.body.update(plain(lines))
            if at_end:
                view.scroll_end(animate=False)


class Question(_Sheet):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("y", "dismiss(True)", "Yes"),
        Binding("n,escape,q", "dismiss(False)", "No"),
    ]
