"""The application: it keeps the screens fresh, and carries out the keys that act."""

import asyncio
import os
from collections.abc import Callable

import click
from rich.text import Text
from textual import work
from textual.app import App
from textual.binding import Binding

from actors.signals import STOP_SIGNALS
from lorenz.cli.client import Client, issue_route
from lorenz.cli.text import Line, cell, spelled_out
from lorenz.cli.top import render, report
from lorenz.cli.top.daemon import DaemonLink
from lorenz.cli.top.dialogs import Confirm, Message, Stop
from lorenz.cli.top.overview import Overview
from lorenz.cli.top.reviewing import ReviewState, with_blockers
from lorenz.cli.top.screens import BaseScreen
from lorenz.cli.top.view import Row
from lorenz.model.json_values import Json

REFRESH_SECONDS = 1


def _message(reply: Json) -> list[Line]:
    return [[(reply["message"], "green")]] if "message" in reply else []


class TopApp(App[bool]):
    """The terminal view. Its result is True if its user quit."""

    ENABLE_COMMAND_PALETTE = False
    CSS = """
    BaseScreen { padding: 0 1; }
    #header, #alerts, #table, #preview, #events { text-wrap: nowrap; text-overflow: ellipsis; }
    #table { height: 1fr; margin-top: 1; }
    #table.prose { text-wrap: wrap; }
    #tabs { margin-top: 1; }
    #preview { border-top: solid ansi_bright_black; height: 8; }
    #events { border-top: solid ansi_bright_black; height: 7; }
    #alerts.empty, #notice.empty, #preview.empty, #commit.empty { display: none; }
    .low #events, .tiny #events, .tiny #preview { display: none; }
    .low #table, .tiny #table { margin-top: 0; }
    Detail #events { height: 4; }
    Detail VerticalScroll { height: 1fr; scrollbar-size-vertical: 1; }
    Dialog { align: center middle; background: transparent; }
    Dialog #box { width: 90; max-width: 95%; height: auto; padding: 0 1; }
    Dialog #box { border: round ansi_cyan; background: ansi_default; }
    Dialog VerticalScroll { height: auto; max-height: 70vh; margin-bottom: 1; scrollbar-size-vertical: 1; }
    Message VerticalScroll { max-height: 50vh; }
    Dialog TextArea { height: auto; max-height: 20vh; margin-bottom: 1; scrollbar-size-vertical: 1; }
    """
    BINDINGS = [
        Binding("ctrl+c", "quit", priority=True),
        ("q,ctrl+q", "leave"),
        ("p", "pause"),
        ("l", "land"),
        *((verb[0], f"order('{verb}')") for verb in ("say", "cancel", "retry", "approve", "deny")),
        ("b", "order('rework')"),
    ]

    def __init__(self, connect: Callable[[], Client], own_daemon: bool = False) -> None:
        super().__init__()
        self.theme = "ansi-dark"  # The terminal's own colours.
        self.daemon, self.review = DaemonLink(connect), ReviewState()
        self._own_daemon, self._parent_pid = own_daemon, os.getppid()

    def run_until_signal(self) -> bool | None:
        async def run() -> bool | None:
            for number in STOP_SIGNALS:
                asyncio.get_running_loop().add_signal_handler(number, self.exit)
            return await self.run_async(mouse=False)  # So that the terminal's own selection and links work.

        return asyncio.run(run())

    async def on_mount(self) -> None:
        await self.push_screen(Overview(self.daemon, self.review, "stop Lorenz" if self._own_daemon else "quit"))
        self.run_worker(self._watch())

    async def _watch(self) -> None:
        while not self._own_daemon or os.getppid() == self._parent_pid:
            await self._refresh()
            await asyncio.sleep(REFRESH_SECONDS)
        self.exit()

    async def _refresh(self) -> None:
        await self.daemon.refresh()
        if self.screen_stack and isinstance(self.screen, BaseScreen):
            self.screen.redraw()

    async def action_quit(self) -> None:
        self.exit(True)

    @work
    async def action_pause(self) -> None:
        if view := self.daemon.view:
            await self._post("/api/v1/resume" if view.snapshot.paused else "/api/v1/pause", {})

    @work
    async def action_leave(self) -> None:
        view = None if self.daemon.trouble else self.daemon.view
        is_idle = view is not None and not view.snapshot.running
        if is_idle or not self._own_daemon:
            self.exit(True)
            return
        mode = await self.push_screen_wait(Stop(len(view.snapshot.running) if view else None))
        if mode == "now":
            self.exit(True)  # It ends in a signal, which a daemon that no longer answers gets too.
        elif mode:
            await self._post("/api/v1/stop", {"mode": mode})  # The daemon closes the view as it exits.

    @work
    async def action_land(self) -> None:
        if not isinstance(screen := self.screen, BaseScreen):
            return
        if not (asked_for := screen.marked() or [row for row in [screen.row] if row]):
            return
        rows = with_blockers(asked_for, self.daemon.rows)
        if landing_refusal := self.review.landing_refusal(rows) or screen.landing_refusal():
            self._notify(landing_refusal, "yellow")
        elif await self.push_screen_wait(Confirm(render.text_of(report.landing(rows, asked_for)), must_read=True)):
            # By commit, since another may have come while the question was open.
            issues = [{"issue": row.issue.id, "slot": row.slot, "commit": row.landable} for row in rows]
            if await self._post("/api/v1/land", {"issues": issues}, report.approvals) is None:
                self.review.unmark(rows)
                self._view().redraw()

    @work
    async def action_order(self, verb: str) -> None:
        if not (isinstance(self.screen, BaseScreen) and (row := self.screen.row)):
            return
        name, route = cell(row.issue.identifier), issue_route(row.issue.id, verb)
        slot = row.slot if row.is_one_of_several else None  # None: all of them.
        if verb == "say" and row.question:
            heading = render.text_of([[(f"Answer {cell(row.name)}'s agent", "bold")], [], [(row.question, "")]])
            await self._write(row, slot, heading, route)
        elif verb == "say":
            await self._write(row, slot, Text(f"Say to {cell(row.name)}'s agent", "bold"), route)
        elif verb == "rework":
            heading = Text(f"Send {cell(row.name) if row.offer else name} back: what should change?", "bold")
            commit = row.submission and row.submission.commit  # So that it reopens nothing that has landed meanwhile.
            await self._write(row, slot if row.offer else None, heading, route, commit=commit)
        elif verb == "retry":
            await self._post(route, {})
        elif verb == "cancel":
            if await self._confirmed(f"Stop {name} and park it?", cell(row.issue.title)):
                await self._post(route, {})
        elif not (asked := row.approval):
            self._notify(f"{name} waits for no approval.", "yellow")
        else:
            question = f"{verb.capitalize()} this for {name}?" + (f" Rule: {cell(asked.rule)}" if asked.rule else "")
            if await self._confirmed(question, asked.command or asked.title, must_read=verb == "approve"):
                await self._post(route, {"request": asked.id})  # By id, since another may have taken its place.

    async def _write(self, row: Row, slot: int | None, heading: Text, route: str, **fields: object) -> None:
        """A text that is refused comes straight back with the reason, and one that is put aside waits for its slot."""
        drafts, key, refusal = self.review.drafts, (row.issue.id, slot), None
        while True:
            dialog = Message(heading, drafts.get(key, ""), refusal)
            is_sent = await self.push_screen_wait(dialog)
            drafts[key] = dialog.draft
            if not is_sent:
                return
            if (refusal := await self._post(route, {"text": dialog.draft.strip(), "slot": slot, **fields})) is None:
                drafts.pop(key, None)
                return

    def _view(self) -> BaseScreen:
        return next(screen for screen in reversed(self.screen_stack) if isinstance(screen, BaseScreen))

    def _notify(self, message: str, colour: str) -> None:
        self._view().tell([[(message, colour)]])

    async def _confirmed(self, question: str, detail: str, must_read: bool = False) -> bool:
        text = Text.assemble((question, "bold"), "\n\n", spelled_out(detail))
        return bool(await self.push_screen_wait(Confirm(text, must_read)))

    async def _post(self, route: str, body: Json, describe: Callable[[Json], list[Line]] = _message) -> str | None:
        """Shows the outcome. Returns the refusal, if there was one."""
        try:
            reply = await self.daemon.call(route, body)
        except click.ClickException as error:
            self._notify(error.message, "red")
            return error.message
        self._view().tell(describe(reply))
        await self._refresh()
        return None
