"""The screen of one issue."""

import asyncio
from typing import Literal
from urllib.parse import quote

import click
from rich.text import Text
from textual.app import ComposeResult
from textual.containers import VerticalScroll
from textual.widgets import Static

from lorenz.cli.client import issue_route
from lorenz.cli.styled import event_line, issue_why_lines
from lorenz.cli.text import Line, cell
from lorenz.cli.top import render, report
from lorenz.cli.top.daemon import DaemonLink
from lorenz.cli.top.patches import diff_lines
from lorenz.cli.top.reviewing import ReviewState
from lorenz.cli.top.screens import BaseScreen
from lorenz.cli.top.view import Row, RowKey
from lorenz.cli.transcript import item_lines
from lorenz.model.runs import REVIEWER

Tab = Literal["report", "transcript", "why", "diff"]
TABS: dict[Tab, tuple[str, float]] = {  # Its key, and the seconds between two looks.
    "report": ("o", 2),
    "transcript": ("t", 0.5),
    "why": ("w", 2),
    "diff": ("f", 5),
}
OWN_EVENTS_SHOWN = 3
ITEMS_KEPT, LINES_KEPT, CHARACTERS_KEPT = 200, 2000, 20_000


class Pane(VerticalScroll):
    """A scrolling area that can follow the end of growing text.

    Textual's own anchor would push short content to the bottom.
    """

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


class Detail(BaseScreen):
    """One row, with tabs for its report, transcript, gates and diff."""

    AUTO_FOCUS = "VerticalScroll"
    BINDINGS = [
        *(("escape", "back"), ("left", "move(-1)"), ("right", "move(1)")),
        *((key, f"tab('{tab}')") for tab, (key, _) in TABS.items()),
    ]
    row: Row

    def __init__(
        self, daemon: DaemonLink, review: ReviewState, quit_hint: str, row: Row, chosen: RowKey, tab: Tab
    ) -> None:
        super().__init__(daemon, review, quit_hint)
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
            self.show("body", render.text_of(report.whole(self.row)))
        self.show("commit", render.text_of(report.caption(self.row, self._commit)))
        self.show("facts", render.facts(self.row, self.daemon.view.snapshot.at if self.daemon.view else 0))
        tabs = (Text(f" {key} {tab} ", "reverse" if tab == self._tab else "dim") for tab, (key, _) in TABS.items())
        self.show("tabs", Text(" ").join(tabs))
        self.show_keys(("esc", "back"), ("←→", "switch"))

    def landing_refusal(self) -> str | None:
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
        transcript = TranscriptTail(self.daemon, row)
        while True:
            try:
                if tab == "diff":
                    await self._show_diff()
                elif tab == "why":
                    why = await self.daemon.call(issue_route(row.issue.id, "why"))
                    self.show("body", render.text_of(issue_why_lines(why)))
                elif tab == "transcript" and (lines := await transcript.lines()) is not None:
                    self.show("body", render.text_of(lines))
                own = await self.daemon.call("/api/v1/events", issue=row.issue.id, limit=OWN_EVENTS_SHOWN)
                events = (event_line(it | {"message": cell(it["message"])}) for it in own["events"])
                self.show("events", render.text_of(events))
            except click.ClickException as error:
                if not self._shown["body"]:
                    self.show("body", Text(error.message, "red"))
            await asyncio.sleep(TABS[tab][1])

    async def _show_diff(self) -> None:
        """A submitted commit's diff stays until the person asks again. That of work in progress is kept fresh."""
        row = self.row
        if self._commit:
            return
        if row.landable:
            found = await self.daemon.call(f"/api/v1/top/{quote(row.issue.id, safe='')}/{row.landable}")
            self.show("body", render.text_of(diff_lines(found | {"note": None})))
            self._commit = row.landable
            self.review.remember_diff(row)
            self.redraw()
        else:
            slots = (await self.daemon.call(issue_route(row.issue.id, "diff")))["slots"]
            own = next((each for each in slots if row.slot in (each["slot"], REVIEWER)), None)
            self.show("body", render.text_of(diff_lines(own) if own else [[("No agent has worked on it yet.", "dim")]]))


class TranscriptTail:
    """The end of one slot's timeline."""

    def __init__(self, daemon: DaemonLink, row: Row) -> None:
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
