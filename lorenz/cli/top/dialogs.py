"""Questions over the current screen. Each ends with an answer, or with None after Esc."""

from collections.abc import Iterator

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Vertical, VerticalScroll
from textual.screen import ModalScreen
from textual.widget import Widget
from textual.widgets import Static, TextArea

from lorenz.cli.text import cell
from lorenz.cli.top.render import hints


class Dialog(ModalScreen[str | None]):
    """A text that scrolls if it must, over what always stays in view."""

    BINDINGS = [("escape", "dismiss")]

    def __init__(self, text: Text) -> None:
        super().__init__()
        self._text = text

    def compose(self) -> ComposeResult:
        yield Vertical(VerticalScroll(Static(self._text)), *self.controls(), id="box")

    def controls(self) -> Iterator[Widget]:
        raise NotImplementedError


class Confirm(Dialog):
    """A question for yes or no. With `must_read`, a yes counts only while the end of the question is in view."""

    BINDINGS = [("y", "agree"), ("n", "dismiss")]

    def __init__(self, question: Text, must_read: bool = False) -> None:
        super().__init__(question)
        self._must_read = must_read

    def controls(self) -> Iterator[Widget]:
        yield Static(hints([("y", "yes"), ("n", "no")]))

    def action_agree(self) -> None:
        pane = self.query_one(VerticalScroll)
        if self._must_read and pane.scroll_y < pane.max_scroll_y:
            self.query_one("#box").border_subtitle = "Read to the end first: ↓ or Page Down"
        else:
            self.dismiss("yes")


class Stop(Dialog):
    """Asks how to stop, as a mode of `/api/v1/stop`. `live_runs` is None if the daemon has not said."""

    BINDINGS = [("s", "dismiss('now')"), ("d", "dismiss('drain')"), ("k", "dismiss('keep-runs')"), ("n", "dismiss")]

    def __init__(self, live_runs: int | None) -> None:
        runs = {None: "Runs may be", 1: "1 run is"}.get(live_runs, f"{live_runs} runs are")
        super().__init__(Text(f"Stop Lorenz? {runs} live.", "bold"))

    def controls(self) -> Iterator[Widget]:
        choices = (
            ("d", "drain: start nothing new, and exit when they have ended"),
            ("k", "keep them going and exit, for the next start to adopt"),
            ("s", "stop them now; each goes on at the next start"),
            ("esc", "stay"),
        )
        yield from (Static(hints([choice], width=100)) for choice in choices)


class Message(Dialog):
    """An editor for a text to an agent. The text is in `draft`, whether or not it is sent."""

    AUTO_FOCUS = "TextArea"
    BINDINGS = [
        Binding("enter", "send", priority=True),
        Binding("ctrl+j", "break_line", priority=True),
        Binding("escape", "put_aside", priority=True),
        Binding("pageup", "page(-1)", priority=True),
        Binding("pagedown", "page(1)", priority=True),
    ]

    def __init__(self, heading: Text, draft: str, refusal: str | None) -> None:
        super().__init__(heading)
        self._editor = TextArea(draft, compact=True, highlight_cursor_line=False, placeholder="Type here")
        self._refusal = refusal

    @property
    def draft(self) -> str:
        return self._editor.text

    def controls(self) -> Iterator[Widget]:
        if self._refusal:
            yield Static(Text(f"Not sent: {cell(self._refusal)}", "red"))
        yield self._editor
        yield Static(hints([("enter", "send"), ("ctrl+j", "new line"), ("pgup/pgdn", "scroll"), ("esc", "put aside")]))

    def on_mount(self) -> None:
        self._editor.move_cursor(self._editor.document.end)

    def action_send(self) -> None:
        self.dismiss("send" if self.draft.strip() else None)

    def action_put_aside(self) -> None:
        self.dismiss(None)

    def action_break_line(self) -> None:
        self._editor.insert("\n")

    def action_page(self, pages: int) -> None:
        pane = self.query_one(VerticalScroll)
        pane.scroll_relative(y=pages * pane.size.height, animate=False)
