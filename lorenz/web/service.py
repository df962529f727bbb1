"""The Web process: Tornado's loop, with the link on a thread beside it."""

import asyncio
import socket
import threading
import time
import traceback
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import tornado.platform.asyncio  # noqa: F401  Tornado would import it after the fork, which costs 1 MB more.

from actors.link import Link
from actors.wire import Letter
from lorenz.ledger.control_token import ControlToken
from lorenz.model.daemon import Boot
from lorenz.web.api.route import Context
from lorenz.web.peers import Peers
from lorenz.web.printer import Printer
from lorenz.web.routes import ALL_ROUTES, MCP_ROUTES, Server, listen

DRAIN_SECONDS = 3
LAST_REPLIES_SECONDS = 0.2
LAST_SNAPSHOT_SECONDS = 1


def serve(link: Link, boot: Boot, token: ControlToken) -> None:
    """Returns after `Quit`, or when the supervisor is gone."""
    asyncio.run(_serve(link, boot, token))


async def _serve(link: Link, boot: Boot, token: ControlToken) -> None:
    peers = Peers(link)
    orphaned = asyncio.Event()
    link_thread = threading.Thread(target=_run_link, args=(peers, asyncio.get_running_loop(), orphaned), daemon=True)
    link_thread.start()
    server_settings = boot.workflow.server
    context = Context(boot, peers, token)
    settings: dict[str, Any] = {
        "context": context,
        "host": server_settings.host,
        "token": token.current,
        "static_dir": server_settings.static_dir,
    }
    servers = [listen(_listener(each), ALL_ROUTES, **settings) for each in boot.api_sockets]
    servers += [listen(_listener(each), MCP_ROUTES, **settings) for each in boot.mcp_sockets]
    printer = Printer(peers, boot) if boot.options.print_snapshots else None
    async with asyncio.TaskGroup() as group:  # A bug in a task ends the process, and so is reported.
        tasks = [group.create_task(printer.follow())] if printer else []
        await peers.quit.wait()
        for task in tasks:
            task.cancel()
    for server in servers:
        server.stop()  # The supervisor holds the sockets too, so new callers wait for the next Web.
    if not orphaned.is_set():
        await _drain(servers, DRAIN_SECONDS)
        if printer:
            with suppress(TimeoutError):
                await asyncio.wait_for(printer.show(), LAST_SNAPSHOT_SECONDS)
    peers.give_up()  # So that an agent hears what became of its call.
    await _drain(servers, LAST_REPLIES_SECONDS)
    link.close()
    link_thread.join(1)


def _run_link(peers: Peers, loop: asyncio.AbstractEventLoop, orphaned: asyncio.Event) -> None:
    def deliver(letter: Letter) -> None:
        loop.call_soon_threadsafe(peers.receive, letter)

    try:
        peers.link.run(deliver)
        loop.call_soon_threadsafe(orphaned.set)
        loop.call_soon_threadsafe(peers.quit.set)
    except Exception:
        if not loop.is_closed():
            peers.link.crash(traceback.format_exc())


async def _drain(servers: Sequence[Server], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while any(server.callers for server in servers) and time.monotonic() < deadline:
        await asyncio.sleep(0.005)


def _listener(descriptor: int) -> socket.socket:
    listener = socket.socket(fileno=descriptor)
    listener.setblocking(False)
    return listener
