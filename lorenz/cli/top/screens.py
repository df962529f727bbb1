"""The two screens: every issue, and one issue."""

import asyncio
import time
from typing import Literal
from urllib.parse import quote

import click
from rich.text import Text
from textual.app import ComposeResult
from textual.containers import VerticalScroll
from textual.screen import Screen
from textual.widgets import Static

from lorenz.cli.client import issue_route
from lorenz.cli.styled import daemon_why_lines, event_line, issue_why_lines
from lorenz.cli.text import Line, cell
from lorenz.cli.top import paint, report
from lorenz.cli.top.daemon import Daemon
from lorenz.cli.top.desk import Desk, nothing_to_land
from lorenz.cli.top.patches import diff_lines
from lorenz.cli.top.view import Row, RowKey, position_of
from lorenz.cli.transcript import item_lines
from lorenz.model.runs import REVIEWER

Tab = Literal["report", "transcript", "why", "diff"]
TABS: dict[Tab, tuple[str, float]] = {  # Its key, and the seconds between two looks.
    "report": ("o", 2),
    "transcript": ("t", 0.5),
    "why": ("w", 2),
    "diff": ("f", 5),
}
EVENTS_SHOWN, OWN_EVENTS_SHOWN = 6, 3
PREVIEW_HEIGHT, EVENTS_HEIGHT = 22, 32  # The lines that a screen needs to have room for each.
PREVIEW_LINES = 6
NOTICE_SECONDS = 8
ITEMS_KEPT, LINES_KEPT, CHARACTERS_KEPT = 200, 2000, 20_000


class View(Screen[RowKey | None]):
    VERTICAL_BREAKPOINTS = [(0, "tiny"), (PREVIEW_HEIGHT, "low"), (EVENTS_HEIGHT, "roomy")]

    def __init__(self, daemon: Daemon, desk: Desk, quit_hint: str) -> None:
        super().__init__()
        self.daemon, self.desk, self.quit_hint = daemon, desk, quit_hint
        self.row: Row | None = None  # The one on show, which the keys act on.
        self._chosen: RowKey | None = None  # While that slot has no row, another of its issue's is on show.
        self._painted: dict[str, Text] = {}
        self._notice = Text(), 0.0

    def redraw(self) -> None:
        snapshot = self.daemon.view.snapshot if self.daemon.view else None
        self.show("alerts", paint.text_of(paint.alerts(snapshot, self.daemon.trouble)))
        notice, until = self._notice
        self.show("notice", notice if time.monotonic() < until else Text())

    def show(self, name: str, text: Text) -> None:
        if self._painted.get(name) != text:
            self._painted[name] = text
            for widget in self.query(f"#{name}").results(Static):
                widget.update(text)
                widget.set_class(not text, "empty")
            if name in ("alerts", "notice", "keys", "preview"):  # They take their room from the table.
                self.call_after_refresh(self.redraw)

    def tell(self, lines: list[Line]) -> None:
        self._notice = paint.text_of(lines), time.monotonic() + NOTICE_SECONDS
        self.redraw()

    def show_keys(self, *own: tuple[str, str]) -> None:
        keys, row = [*own], self.row
        if marked := self.marked():
            keys += [("l", f"land {len(marked)} marked")]
        elif row and row.landable:
            keys += [("l", "land")]
        if row:
            keys += [("a", "approve"), ("d", "deny")] if row.approval else []
            keys += [("b", "send back")] if row.offer else []
            keys += [("s", "answer" if row.question else "say"), ("c", "cancel"), ("r", "retry")]
        self.show("keys", paint.hints([*keys, ("p", "pause"), ("q", self.quit_hint)], self.size.width - 2))

    def marked(self) -> list[Row]:
        """Only a screen that shows the marks acts on them."""
        return []

    def objection(self) -> str | None:
        """To landing the row on show."""
        return None

    def position(self) -> int | None:
        return position_of(self.daemon.rows, self._chosen) if self.row and self._chosen else None

    def choose(self, row: Row) -> None:
        self.row, self._chosen = row, row.key

    def choose_slot_on_show(self) -> None:
        """To open a slot's row is to choose it. A row for the whole issue leaves the choice as it was."""
        if self.row and self.row.is_one_of_several:
            self.choose(self.row)

    def on_screen_resume(self) -> None:
        self.redraw()

    def on_resize(self) -> None:
        self.call_after_refresh(self.redraw)


class Overview(View):
    BINDINGS = [
        *(("up,k", "move(-1)"), ("down,j", "move(1)"), ("pageup", "move(-10)"), ("pagedown", "move(10)")),
        *(("enter", "inspect"), ("space", "mark"), ("escape", "unmark")),
        *((key, f"inspect('{tab}')") for tab, (key, _) in TABS.items()),
        *((str(number), f"jump({number - 1})") for number in range(1, 10)),
    ]
    _place = 0  # Where the person last put the selection. If its issue leaves the list, an arrow goes on from there.
    _departed: str | None = None  # The name of that issue, until then.
    _idle: list[Line] = []

    def compose(self) -> ComposeResult:
        names = ("header", "alerts", "table", "preview", "events", "notice", "keys")
        yield from (Static(id=name, classes="empty") for name in names)

    def on_mount(self) -> None:
        self.run_worker(self._explain_idleness())

    def marked(self) -> list[Row]:
        return self.desk.marked(self.daemon.rows)

    def redraw(self) -> None:
        super().redraw()
        daemon, table = self.daemon, self.query_one("#table")
        self._follow_selection()
        keys = [("↑↓", "select")] if daemon.rows else []
        keys += [("enter", "open"), ("f", "diff") if self.row.offer else ("w", "why")] if self.row else []
        self.show_keys(*keys, *([("space", "mark")] if self.row and self.row.landable else []))
        if view := daemon.view:
            width, height = table.content_size.width or self.size.width, table.content_size.height
            self.show("header", paint.header(view, daemon.rows, daemon.meter, daemon.address, daemon.link, width))
            self.show("events", paint.events(view.snapshot.recent_events[:EVENTS_SHOWN]))
            self._show_preview(width)
            table.set_class(not daemon.rows, "prose")
            if daemon.rows:
                marked = {row.key for row in self.marked()}
                text = paint.table(daemon.rows, self.position(), marked, view.snapshot.at, daemon.meter, width, height)
            else:
                text = paint.text_of(self._idle)
            self.show("table", text)

    def _follow_selection(self) -> None:
        """It never passes to another issue by itself, since a key that was meant for one would reach the other."""
        rows = self.daemon.rows
        if (found := self.position()) is not None:
            self.row = rows[found]
        elif not rows:
            self.row, self._departed, self._place = None, None, 0
        elif self.row:
            self._departed, self.row = self.row.issue.identifier, None
        elif not self._departed:
            self.choose(rows[0])

    def _show_preview(self, width: int) -> None:
        if self.row:
            lines = [
                paint.text_of([paint.title(self.row)]),
                paint.preview(self.row, self.app.console, width, PREVIEW_LINES),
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
            self._place = max(0, min(index, len(rows) - 1))
            self._departed = None
            self.choose(rows[self._place])
            self.redraw()

    def action_move(self, steps: int) -> None:
        found = self.position()
        self._select(self._place if found is None else found + steps)

    def action_jump(self, index: int) -> None:
        if index < len(self.daemon.rows):
            self._select(index)
            self.action_inspect()

    def action_mark(self) -> None:
        if self.row and self.row.landable:
            self.desk.toggle_mark(self.row)
            self.action_move(1)
        elif self.row:
            self.tell([[(nothing_to_land(self.row), "yellow")]])

    def action_unmark(self) -> None:
        self.desk.unmark(self.marked())
        self.redraw()

    def action_inspect(self, tab: Tab | None = None) -> None:
        self.choose_slot_on_show()
        if (row := self.row) and self._chosen:
            usual: Tab = "transcript" if row.run and not row.approval else "report"
            detail = Detail(self.daemon, self.desk, self.quit_hint, row, self._chosen, tab or usual)
            self.app.push_screen(detail, lambda chosen: self._come_back(detail.row, chosen))

    def _come_back(self, row: Row, chosen: RowKey | None) -> None:
        """To the row that was open last, which the arrows may have changed."""
        self.row, self._chosen, self._departed = row, chosen, None
        if (found := self.position()) is not None:
            self._place = found
        self.redraw()


class Pane(VerticalScroll):
    """It can keep to the end of what grows. Textual's own anchor would push short content to the bottom."""

    _follows = False
    _at_end = True  # Not so while someone has scrolled back to read.

    def start(self, follows: bool) -> None:
        self.scroll_home(animate=False, immediate=True)
        self._follows, self._at_end = follows, True

    def watch_scroll_y(self, old_value: float, new_value: float) -> None:
        super().watch_scroll_y(old_value, new_value)
        self._at_end = new_value >= self.max_scroll_y

    def watch_virtual_size(self) -> None:
        self.on_resize()

    def on_resize(self) -> None:
        if self._follows and self._at_end:
            self.scroll_end(animate=False)


class Detail(View):
    AUTO_FOCUS = "VerticalScroll"
    BINDINGS = [
        *(("escape", "back"), ("left", "move(-1)"), ("right", "move(1)")),
        *((key, f"tab('{tab}')") for tab, (key, _) in TABS.items()),
    ]
    row: Row

    def __init__(self, daemon: Daemon, desk: Desk, quit_hint: str, row: Row, chosen: RowKey, tab: Tab) -> None:
        super().__init__(daemon, desk, quit_hint)
        self.row, self._chosen, self._tab = row, chosen, tab
        self._commit: str | None = None  # The one whose diff is on show.

    def compose(self) -> ComposeResult:
        yield from (Static(id=name) for name in ("facts", "alerts", "tabs", "commit"))
        yield Pane(Static(id="body"))
        yield from (Static(id=name, classes="empty") for name in ("events", "notice", "keys"))

    def on_mount(self) -> None:
        self.action_tab(self._tab)

    def redraw(self) -> None:
        super().redraw()
        if (found := self.position()) is not None:
            self.row = self.daemon.rows[found]
        else:
            self.row = Row("gone", self.row.task, "It is no longer in the list.", self.row.slot)
        if self._tab == "report":
            self.show("body", paint.text_of(report.whole(self.row)))
        self.show("commit", paint.text_of(report.caption(self.row, self._commit)))
        self.show("facts", paint.facts(self.row, self.daemon.view.snapshot.at if self.daemon.view else 0))
        tabs = (Text(f" {key} {tab} ", "reverse" if tab == self._tab else "dim") for tab, (key, _) in TABS.items())
        self.show("tabs", Text(" ").join(tabs))
        self.show_keys(("esc", "back"), ("←→", "switch"))

    def objection(self) -> str | None:
        is_on_offer = self._commit is not None and self.row.offers(self._commit)
        if self._tab != "diff" or is_on_offer:
            return None
        commit = (self.row.landable or "")[:8]
        return f"The diff on screen is not that of {cell(self.row.name)} at {commit}. Press f to read that."

    def action_back(self) -> None:
        self.dismiss(self._chosen)

    def action_move(self, steps: int) -> None:
        if rows := self.daemon.rows:
            self.choose(rows[((self.position() or 0) + steps) % len(rows)])
            self.action_tab(self._tab)

    def action_tab(self, tab: Tab) -> None:
        self._tab, self._commit = tab, None
        self.choose_slot_on_show()
        self.show("body", Text())
        self.redraw()
        self.query_one(Pane).start(follows=tab == "transcript")
        self.run_worker(self._follow(tab, self.row), exclusive=True)

    async def _follow(self, tab: Tab, row: Row) -> None:
        transcript = Transcript(self.daemon, row)
        while True:
            try:
                if tab == "diff":
                    await self._show_diff()
                elif tab == "why":
                    why = await self.daemon.call(issue_route(row.issue.id, "why"))
                    self.show("body", paint.text_of(issue_why_lines(why)))
                elif tab == "transcript" and (lines := await transcript.lines()) is not None:
                    self.show("body", paint.text_of(lines))
                own = await self.daemon.call("/api/v1/events", issue=row.issue.id, limit=OWN_EVENTS_SHOWN)
                events = (event_line(it | {"message": cell(it["message"])}) for it in own["events"])
                self.show("events", paint.text_of(events))
            except click.ClickException as error:
                if not self._painted["body"]:
                    self.show("body", Text(error.message, "red"))
            await asyncio.sleep(TABS[tab][1])

    async def _show_diff(self) -> None:
        """A submitted commit's diff stays until the person asks again. That of work in progress is kept fresh."""
        row = self.row
        if self._commit:
            return
        if row.landable:
            found = await self.daemon.call(f"/api/v1/top/{quote(row.issue.id, safe='')}/{row.landable}")
            self.show("body", paint.text_of(diff_lines(found | {"note": None})))
            self._commit = row.landable
            self.desk.note_read(row)
            self.redraw()
        else:
            slots = (await self.daemon.call(issue_route(row.issue.id, "diff")))["slots"]
            own = next((each for each in slots if row.slot in (each["slot"], REVIEWER)), None)
            self.show("body", paint.text_of(diff_lines(own) if own else [[("No agent has worked on it yet.", "dim")]]))


class Transcript:
    """The end of one slot's timeline."""

    def __init__(self, daemon: Daemon, row: Row) -> None:
        self._daemon, self._route, self._slot = daemon, issue_route(row.issue.id, "timeline"), row.slot
        self._items: dict[int, list[Line]] = {}
        self._end: int | None = None
        self._mark: int | None = None

    async def lines(self) -> list[Line] | None:
        """None if nothing is new."""
        is_first = self._end is None
        page = await self._daemon.call(self._route, after=self._end, mark=self._mark)
        self._mark = page.get("mark")
        self._end = None if page["more"] or page["reset"] else page["end"]  # Far behind, it skips to the end.
        if not (page["items"] or is_first):
            return None
        items = {} if is_first else self._items
        for item in page["items"]:
            if item["slot"] == self._slot:
                items[item["id"]] = [*item_lines(item | {"slot": 0, "text": item.get("text", "")[-CHARACTERS_KEPT:]})]
        self._items = dict(sorted(items.items())[-ITEMS_KEPT:])
        return [line for lines in self._items.values() for line in lines][-LINES_KEPT:] or [[("Nothing yet.", "dim")]]
