"""What the overview and the screen of one issue share."""

import time

from rich.text import Text
from textual.screen import Screen
from textual.widgets import Static

from lorenz.cli.text import Line
from lorenz.cli.top import render
from lorenz.cli.top.daemon import DaemonLink
from lorenz.cli.top.reviewing import ReviewState
from lorenz.cli.top.view import Row, RowKey, position_of

PREVIEW_HEIGHT, EVENTS_HEIGHT = 22, 32  # The lines that a screen needs to have room for each.
NOTICE_SECONDS = 8


class BaseScreen(Screen[RowKey | None]):
    """What both screens have: a selected row, alerts, a notice and the hints for keys."""

    VERTICAL_BREAKPOINTS = [(0, "tiny"), (PREVIEW_HEIGHT, "low"), (EVENTS_HEIGHT, "roomy")]

    def __init__(self, daemon: DaemonLink, review: ReviewState, quit_hint: str) -> None:
        super().__init__()
        self.daemon, self.review, self.quit_hint = daemon, review, quit_hint
        self.row: Row | None = None  # The one on show, which the keys act on.
        self._chosen: RowKey | None = None  # While that slot has no row, another of its issue's is on show.
        self._shown: dict[str, Text] = {}
        self._notice = Text(), 0.0

    def redraw(self) -> None:
        snapshot = self.daemon.view.snapshot if self.daemon.view else None
        self.show("alerts", render.text_of(render.alerts(snapshot, self.daemon.trouble)))
        notice, until = self._notice
        self.show("notice", notice if time.monotonic() < until else Text())

    def show(self, name: str, text: Text) -> None:
        if self._shown.get(name) != text:
            self._shown[name] = text
            for widget in self.query(f"#{name}").results(Static):
                widget.update(text)
                widget.set_class(not text, "empty")
            if name in ("alerts", "notice", "keys", "preview"):  # They take their room from the table.
                self.call_after_refresh(self.redraw)

    def tell(self, lines: list[Line]) -> None:
        self._notice = render.text_of(lines), time.monotonic() + NOTICE_SECONDS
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
        self.show("keys", render.hints([*keys, ("p", "pause"), ("q", self.quit_hint)], self.size.width - 2))

    def marked(self) -> list[Row]:
        """Only a screen that shows the marks acts on them."""
        return []

    def landing_refusal(self) -> str | None:
        """Why this screen does not let the person land its row now."""
        return None

    def position(self) -> int | None:
        return position_of(self.daemon.rows, self._chosen) if self.row and self._chosen else None

    def choose(self, row: Row) -> None:
        self.row, self._chosen = row, row.key

    def choose_slot_on_show(self) -> None:
        """Opening a slot's row selects that slot. A row for the whole issue leaves the selection as it was."""
        if self.row and self.row.is_one_of_several:
            self.choose(self.row)

    def on_screen_resume(self) -> None:
        self.redraw()

    def on_resize(self) -> None:
        self.call_after_refresh(self.redraw)
