"""The live view: it polls `status`, and its keys make the calls that the commands make."""

import asyncio
import contextlib
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import ClassVar, TypeVar

from textual import work
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.widgets import Footer, Input, Static

from crewd.ctl import client
from crewd.ctl.terminal import short
from crewd.ctl.views import status as status_view
from crewd.ctl.views import trash as trash_view
from crewd.ctl.watch import calls, rows
from crewd.ctl.watch.listing import Listing
from crewd.ctl.watch.screens import GrowingPage, Page, Question, plain
from crewd.messages import text
from crewd.messages.errors import CrewdError
from crewd.wire.replies import Status, TrashEntry

_Result = TypeVar("_Result")
_POLL_SECONDS = 1
_FOR_WORKTREES = ("done", "pin", "prepare")
_LINES_IN_A_NOTICE = 3
_KEYS = """\
Arrows, j, k, Page Up, Page Down, Home, End   move
Enter    every reason, as `crewctl why` gives them
l        the hook's log
w        the daemon's warnings
/        filter by words, such as a name, "merged" or "uncommitted"
s        sort by repo, size, idle time, state or name
Space    mark; d, p, r and u then act on all that are marked
Escape   clear the filter, then the marks
d        done: move into the trash
p        pin or unpin
r        prepare again
t        switch to the trash and back
u        restore, in the trash
q        quit"""


async def _in_background(call: Callable[[], _Result]) -> _Result:
    """On a daemon thread. Textual's own are waited for, so a slow call would hold up quitting."""
    future: Future[_Result] = Future()

    def run() -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(call())
            except Exception as error:
                future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return await asyncio.wrap_future(future)


class Watch(App[None]):
    ENABLE_COMMAND_PALETTE = False
    AUTO_FOCUS = "Listing, VerticalScroll"
    CSS = """
    #summary { height: 2; padding: 0 1; text-style: bold; text-wrap: nowrap; text-overflow: ellipsis; }
    Listing { height: 1fr; overflow-x: hidden; }
    #details { height: 20%; padding: 0 1; border-top: solid $primary; }
    Input { display: none; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("q", "quit", "Quit"),
        Binding("ctrl+c", "quit", show=False, priority=True),
        Binding("question_mark", "keys", "Keys"),
        # With priority, or words pasted straight after it would be taken for keys.
        Binding("slash", "filter", "Filter", priority=True),
        Binding("escape", "clear", show=False),
        Binding("s", "sort", "Sort"),
        Binding("space", "mark", "Mark"),
        Binding("d", "done", "Done"),
        Binding("p", "pin", "Pin"),
        Binding("r", "prepare", "Prepare"),
        Binding("u", "restore", "Restore"),
        Binding("t", "trash", "Trash"),
        Binding("l", "hook_log", "Log"),
        Binding("w", "warnings", show=False),
    ]

    def __init__(self, status: Status, path: str | None = None, *, refresh: bool = False) -> None:
        super().__init__()
        self._status, self._path, self._look_again = status, path, refresh
        self._trash: list[TrashEntry] = []
        self._in_trash = False
        self._order = next(iter(rows.ORDERS))
        self._marked: set[str] = set()
        self._trouble = ""
        self._poll_now = asyncio.Event()
        self.listing = Listing()
        self._summary, self._details = Static(id="summary"), Static(id="details")
        self._words = Input(placeholder="words to look for; Enter keeps them, Escape clears them", compact=True)

    def compose(self) -> ComposeResult:
        yield from (self._summary, self.listing, self._details, self._words, Footer(compact=True))

    def on_mount(self) -> None:
        self._draw()
        self._poll()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action == "filter":
            return len(self.screen_stack) == 1
        if action == "restore":
            return self._in_trash
        return not (self._in_trash and action in _FOR_WORKTREES)

    # Drawing

    @work
    async def _poll(self) -> None:
        while True:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._poll_now.wait(), _POLL_SECONDS)
            self._poll_now.clear()
            try:
                if self._in_trash:
                    self._trash = (await _in_background(lambda: client.call("trash")))["entries"]
                else:
                    self._status = await _in_background(self._ask_for_status)
                self._trouble = ""
            except CrewdError as error:
                self._trouble = f"{error.cause}; this is its last report"
            self._draw()

    def _ask_for_status(self) -> Status:
        return client.call("status", path=self._path, refresh=self._look_again)

    def _draw(self) -> None:
        if self._in_trash:
            columns, every = rows.TRASH_COLUMNS, rows.of_trash(self._trash)
            totals = f"The trash: {trash_view.total(self._trash)}. Press t to go back."
        else:
            columns, every = rows.WORKTREE_COLUMNS, rows.of_worktrees(self._status)
            totals = status_view.disk(self._status)
        self._marked &= {row.key for row in every}
        self.listing.show(columns, rows.chosen(every, self._words.value, self._order), self._marked)
        facts = [] if self._in_trash else [status_view.counts(self._status)]
        facts.append(f"By {self._order}.")
        if self._words.value:
            facts.append(f"{len(self.listing.listed)} shown.")
        if self._marked:
            facts.append(f"{len(self._marked)} marked.")
        if self._status["warnings"]:
            facts.append(f"{text.count(len(self._status['warnings']), 'warning')} (w).")
        self._summary.update(plain([self._trouble or totals, " ".join(facts)]), layout=False)
        self._draw_details()

    def _draw_details(self) -> None:
        row = self.listing.current
        self._details.update(plain(row.details if row else ["Nothing to show."]), layout=False)

    def on_resize(self) -> None:
        self.call_after_refresh(self._draw)

    def on_data_table_row_highlighted(self) -> None:
        self._draw_details()

    # Looking

    def action_keys(self) -> None:
        self.push_screen(Page(_KEYS.splitlines()))

    def action_warnings(self) -> None:
        self.push_screen(Page(self._status["warnings"] or ["There are no warnings."]))

    def action_filter(self) -> None:
        self._words.display = True
        self.set_focus(self._words)

    def on_input_changed(self) -> None:
        self._draw()

    def on_input_submitted(self) -> None:
        self._words.display = bool(self._words.value)
        self.listing.focus()

    def action_clear(self) -> None:
        if not self._words.display:
            self._marked.clear()
        self._words.value, self._words.display = "", False
        self.listing.focus()
        self._draw()

    def action_sort(self) -> None:
        orders = list(rows.ORDERS)
        self._order = orders[(orders.index(self._order) + 1) % len(orders)]
        self._draw()
        self.listing.move_cursor(row=0)

    def action_trash(self) -> None:
        self._in_trash = not self._in_trash
        self._marked.clear()
        self.action_clear()
        self.listing.move_cursor(row=0)
        self.refresh_bindings()
        self._poll_now.set()

    def action_hook_log(self) -> None:
        if row := self.listing.current:
            self.push_screen(GrowingPage(lambda: calls.hook_log(row.path)))

    def on_data_table_row_selected(self) -> None:
        if row := self.listing.current:
            self._do(lambda: row.details if self._in_trash else calls.why(row.path), on_a_page=True)

    # Acting

    def action_mark(self) -> None:
        if row := self.listing.current:
            self._marked ^= {row.key}
            self._draw()
            self.listing.action_cursor_down()

    def _targets(self) -> list[str]:
        row = self.listing.current
        return sorted(self._marked) or ([row.key] if row else [])

    def _act(self, call: Callable[[list[str]], list[str]], question: str = "") -> None:
        """On the marked rows, or else the one under the cursor."""
        targets = self._targets()

        def go_ahead(yes: bool | None = True) -> None:
            if yes:
                self._marked.clear()
                self._do(lambda: call(targets))

        if targets and question:
            asked = question.format(text.count(len(targets), "worktree"))
            self.push_screen(Question([asked, "", *map(short, targets)]), go_ahead)
        elif targets:
            go_ahead()

    def action_done(self) -> None:
        self._act(calls.done, "Move {} into the trash? Uncommitted work and unmerged branches are kept.")

    def action_pin(self) -> None:
        trees = self._status["worktrees"]
        pinned = {tree["path"] for tree in trees if any(reason["code"] == "pinned" for reason in tree["gc"]["reasons"])}
        self._act(lambda chosen: calls.pin(chosen, not pinned.issuperset(chosen)))

    def action_prepare(self) -> None:
        # It asks, because preparing a held worktree runs someone else's code.
        self._act(calls.prepare, "Run the hook in {}? If one is held, read its code first.")

    def action_restore(self) -> None:
        self._act(calls.restore)

    @work
    async def _do(self, call: Callable[[], list[str]], *, on_a_page: bool = False) -> None:
        try:
            lines = await _in_background(call)
        except CrewdError as error:
            lines, on_a_page = [str(error)], True
        self._poll_now.set()
        if on_a_page or len(lines) > _LINES_IN_A_NOTICE:
            self.push_screen(Page(lines))
        else:
            self.notify(plain(lines).plain, markup=False)
