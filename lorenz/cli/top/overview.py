"""The screen that lists every issue."""

import asyncio

import click
from rich.text import Text
from textual.app import ComposeResult
from textual.widgets import Static

from lorenz.cli.styled import daemon_why_lines
from lorenz.cli.text import Line, cell
from lorenz.cli.top import render
from lorenz.cli.top.detail import TABS, Detail, Tab
from lorenz.cli.top.reviewing import nothing_to_land
from lorenz.cli.top.screens import BaseScreen
from lorenz.cli.top.table import issue_table
from lorenz.cli.top.view import Row, RowKey

EVENTS_SHOWN = 6
PREVIEW_LINES = 6


class Overview(BaseScreen):
    """The table of all issues, with a preview of the selected one."""

    BINDINGS = [
        *(("up,k", "move(-1)"), ("down,j", "move(1)"), ("pageup", "move(-10)"), ("pagedown", "move(10)")),
        *(("enter", "inspect"), ("space", "mark"), ("escape", "unmark")),
        *((key, f"inspect('{tab}')") for tab, (key, _) in TABS.items()),
        *((str(number), f"jump({number - 1})") for number in range(1, 10)),
    ]
    _last_index = (
        0  # Where the person last put the selection. If its issue leaves the list, an arrow goes on from there.
    )
    _departed: str | None = None  # The name of that issue, until then.
    _idle: list[Line] = []

    def compose(self) -> ComposeResult:
        names = ("header", "alerts", "table", "preview", "events", "notice", "keys")
        yield from (Static(id=name, classes="empty") for name in names)

    def on_mount(self) -> None:
        self.run_worker(self._explain_idleness())

    def marked(self) -> list[Row]:
        return self.review.marked(self.daemon.rows)

    def redraw(self) -> None:
        super().redraw()
        daemon, table = self.daemon, self.query_one("#table")
        self._follow_selection()
        keys = [("↑↓", "select")] if daemon.rows else []
        keys += [("enter", "open"), ("f", "diff") if self.row.offer else ("w", "why")] if self.row else []
        self.show_keys(*keys, *([("space", "mark")] if self.row and self.row.landable else []))
        if view := daemon.view:
            width, height = table.content_size.width or self.size.width, table.content_size.height
            self.show("header", render.header(view, daemon.rows, daemon.meter, daemon.address, daemon.link, width))
            self.show("events", render.events(view.snapshot.recent_events[:EVENTS_SHOWN]))
            self._show_preview(width)
            table.set_class(not daemon.rows, "prose")
            if daemon.rows:
                marked = {row.key for row in self.marked()}
                text = issue_table(daemon.rows, self.position(), marked, view.snapshot.at, daemon.meter, width, height)
            else:
                text = render.text_of(self._idle)
            self.show("table", text)

    def _follow_selection(self) -> None:
        """The selection never jumps to another issue, since a key that was meant for one would reach the other."""
        rows = self.daemon.rows
        if (found := self.position()) is not None:
            self.row = rows[found]
        elif not rows:
            self.row, self._departed, self._last_index = None, None, 0
        elif self.row:
            self._departed, self.row = self.row.issue.identifier, None
        elif not self._departed:
            self.choose(rows[0])

    def _show_preview(self, width: int) -> None:
        if self.row:
            lines = [
                render.text_of([render.title(self.row)]),
                render.preview(self.row, self.app.console, width, PREVIEW_LINES),
            ]
        elif self._departed:
            lines = [Text(f"{cell(self._departed)} has left the list. Select another with ↑ or ↓.", "dim")]
        else:
            lines = []
        self.show("preview", Text("\n").join(lines))

    async def _explain_idleness(self) -> None:
        while True:
            try:
                self._idle = [] if self.daemon.rows else [*daemon_why_lines(await self.daemon.call("/api/v1/why"))]
            except click.ClickException:
                self._idle = []
            await asyncio.sleep(2)

    def _select(self, index: int) -> None:
        if rows := self.daemon.rows:
            self._last_index = max(0, min(index, len(rows) - 1))
            self._departed = None
            self.choose(rows[self._last_index])
            self.redraw()

    def action_move(self, steps: int) -> None:
        found = self.position()
        self._select(self._last_index if found is None else found + steps)

    def action_jump(self, index: int) -> None:
        if index < len(self.daemon.rows):
            self._select(index)
            self.action_inspect()

    def action_mark(self) -> None:
        if self.row and self.row.landable:
            self.review.toggle_mark(self.row)
            self.action_move(1)
        elif self.row:
            self.tell([[(nothing_to_land(self.row), "yellow")]])

    def action_unmark(self) -> None:
        self.review.unmark(self.marked())
        self.redraw()

    def action_inspect(self, tab: Tab | None = None) -> None:
        self.choose_slot_on_show()
        if (row := self.row) and self._chosen:
            usual: Tab = "transcript" if row.run and not row.approval else "report"
            detail = Detail(self.daemon, self.review, self.quit_hint, row, self._chosen, tab or usual)
            self.app.push_screen(detail, lambda chosen: self._come_back(detail.row, chosen))

    def _come_back(self, row: Row, chosen: RowKey | None) -> None:
        """Select the row that was open last, which the arrows may have changed."""
        self.row, self._chosen, self._departed = row, chosen, None
        if (found := self.position()) is not None:
            self._last_index = found
        self.redraw()
