"""The dashboard's timeline on one file, with no daemon."""

import asyncio
import socket
from collections.abc import Callable
from pathlib import Path

from lorenz import __version__
from lorenz.web.api.issues import timeline_page
from lorenz.web.handler import Handler
from lorenz.web.routes import PAGE_ROUTES, Routes, listen


class About(Handler):
    def get(self) -> None:
        trace = {"path": str(self.settings["trace"]), "identifier": self.settings["identifier"]}
        self.reply({"version": __version__, "can_act": False, "trace": trace})


class Timeline(Handler):
    async def get(self) -> None:
        self.reply(await timeline_page(self, self.settings["trace"]))


ROUTES: Routes = [*PAGE_ROUTES, ("/api/v1/about", About), ("/api/v1/issues/[^/]+/timeline", Timeline)]


async def view(listener: socket.socket, trace: Path, identifier: str, token: str, on_ready: Callable[[], None]) -> None:
    """Serves the holder of `token`, until it is cancelled."""
    listen(listener, ROUTES, lambda: token, trace=trace, identifier=identifier)
    on_ready()
    await asyncio.Event().wait()
