"""The terminal view's connection to the daemon."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future

import click
import msgspec

from lorenz.cli.client import Client, dashboard_link
from lorenz.cli.top.view import Row, TokenMeter, TopView, rows_of
from lorenz.model.json_values import Json


class DaemonLink:
    """Calls the daemon without blocking the screen, and holds its latest state."""

    def __init__(self, connect: Callable[[], Client]) -> None:
        self._connect = connect
        self.view: TopView | None = None
        self.rows: list[Row] = []
        self.meter = TokenMeter()
        self.trouble: str | None = None
        self.address = ""
        self.link: str | None = None  # To the dashboard, if there is one.

    async def refresh(self) -> None:
        try:
            self.view = msgspec.convert(await self.call("/api/v1/top"), TopView)
        except click.ClickException as error:
            self.trouble = error.message
        except msgspec.ValidationError:
            self.trouble = "the daemon runs another version of Lorenz, so start `lorenz top` afresh"
        else:
            self.rows, self.trouble = rows_of(self.view.snapshot), None
            self.meter.add(self.view.snapshot)

    async def call(self, route: str, body: Json | None = None, **query: object) -> Json:
        """A POST if there is a body. Raises ClickException."""
        reply: Future[Json] = Future()
        reply.set_running_or_notify_cancel()

        def work() -> None:
            try:
                # Each time, as the token may be rotated, and a new daemon may have a new port.
                client = self._connect()
                self.address = client.endpoint.address
                self.link = dashboard_link(self.address, client.token) if client.endpoint.kind == "http" else None
                reply.set_result(client.get(route, **query) if body is None else client.post(route, body))
            except Exception as error:
                reply.set_exception(error)

        # Not the loop's pool, whose threads are waited for at exit: `q` must work on a frozen daemon too.
        threading.Thread(target=work, daemon=True).start()
        return await asyncio.wrap_future(reply)
