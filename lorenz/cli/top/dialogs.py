"""Questions over the current screen. Each ends with the text to send, or None."""

from rich.text import Text
from textual.app import ComposeResult
from textual.containers import VerticalScroll
from textual.screen import ModalScreen
from textual.widgets import Input, Static

from lorenz.cli.top.paint import hints


class Dialog(ModalScreen[str | None]):
    BINDINGS = [("escape", "dismiss")]


class Confirm(Dialog):
    """With `must_read`, a yes counts only while the end of the question is in view."""

    BINDINGS = [("y", "agree"), ("n", "dismiss")]

    def __init__(self, question: Text, must_read: bool = False) -> None:
        super().__init__()
        self._question, self._must_read = question, must_read

    def compose(self) -> ComposeResult:
        with VerticalScroll():
            yield Static(Text("\n\n").join([self._question, hints([("y", "yes"), ("n", "no")])]))

    def action_agree(self) -> None:
        pane = self.query_one(VerticalScroll)
        if self._must_read and pane.scroll_y < pane.max_scroll_y:
            pane.border_subtitle = "Read to the end first: ↓ or Page Down"
        else:
            self.dismiss("")


class Message(Dialog):
    AUTO_FOCUS = "Input"

    def __init__(self, heading: Text, draft: str) -> None:
        super().__init__()
        self._heading, self._draft = heading, draft

    def compose(self) -> ComposeResult:
        with VerticalScroll():
            yield Static(self._heading)
            yield Input(self._draft, select_on_focus=False, compact=True)
            yield Static(hints([("enter", "send"), ("esc", "discard")]))

    def on_input_submitted(self, event: Input.Submitted) -> None:
        self.dismiss(event.value.strip() or None)
