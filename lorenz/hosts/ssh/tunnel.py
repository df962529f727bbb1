"""What a host may reach through its connection: `/mcp`, and the SSH agent if `ForwardAgent` says so."""

import http.client
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

from paramiko import Channel

from lorenz.hosts.ssh.login import CONNECTION_ERRORS

MAX_CALLERS = 64  # Any user of the host can call the port.
HEAD_SECONDS = 30
DAEMON_PATIENCE_SECONDS = 30  # A call waits this long for a daemon that is restarting.
PASSED_HEADERS = (
    "Accept",
    "Authorization",
    "Content-Length",
    "Content-Type",
    "Expect",
    "MCP-Protocol-Version",
    "Origin",
    "Transfer-Encoding",
)


def to_mcp(url: str) -> Callable[..., None]:
    target = urlsplit(url)

    def serve(channel: Channel) -> None:
        channel.settimeout(HEAD_SECONDS)
        caller: Any = _Lines(channel)
        match caller.readline(1000).split():
            case [b"GET" | b"POST" | b"DELETE" as method, b"/mcp", b"HTTP/1.1"]:
                headers = http.client.parse_headers(caller)
            case _:
                return _refuse(channel, "404 Not Found")
        # The head is written anew, and tells the daemon to take no second request, which nobody would have checked.
        head = [f"{method.decode()} {target.path} HTTP/1.1", f"Host: {target.netloc}", "Connection: close"]
        head += [f"{name}: {' '.join(headers[name].split())}" for name in PASSED_HEADERS if name in headers]
        if not (daemon := _dial(target.hostname or "", target.port or 80, channel)):
            return _refuse(channel, "503 Service Unavailable")
        with daemon:
            daemon.sendall("\r\n".join([*head, "", ""]).encode("latin-1"))
            channel.settimeout(None)
            return _join(channel, daemon)

    return _on_threads(serve)


def to_ssh_agent(address: str) -> Callable[..., None]:
    def serve(channel: Channel) -> None:
        with socket.socket(socket.AF_UNIX) as ssh_agent:
            ssh_agent.connect(address)
            _join(channel, ssh_agent)

    return _on_threads(serve)


class _Lines:
    """Reads nothing past a line's end, so the body stays in the channel."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel

    def readline(self, limit: int) -> bytes:
        line = bytearray()
        while len(line) < limit and not line.endswith(b"\n"):
            if not (byte := self._channel.recv(1)):
                break
            line += byte
        return bytes(line)


def _on_threads(serve: Callable[[Channel], None]) -> Callable[..., None]:
    """paramiko calls the result on its only thread, which must not wait."""
    room = threading.Semaphore(MAX_CALLERS)

    def run(channel: Channel) -> None:
        with suppress(*CONNECTION_ERRORS, http.client.HTTPException), channel:
            if room.acquire(blocking=False):
                try:
                    serve(channel)
                finally:
                    room.release()

    return lambda channel, *_addresses: threading.Thread(target=run, args=(channel,), daemon=True).start()


def _dial(host: str, port: int, caller: Channel) -> socket.socket | None:
    deadline = time.monotonic() + DAEMON_PATIENCE_SECONDS
    while time.monotonic() < deadline:
        if caller.closed or caller.eof_received:
            return None
        with suppress(ConnectionError):  # The daemon is restarting.
            return socket.create_connection((host, port))
        time.sleep(0.2)
    return None


def _refuse(channel: Channel, status: str) -> None:
    channel.sendall(f"HTTP/1.1 {status}\r\nContent-Length: 0\r\nConnection: close\r\n\r\n".encode())


def _join(channel: Channel, local: socket.socket) -> None:
    def inward() -> None:
        with suppress(*CONNECTION_ERRORS):
            while data := channel.recv(1 << 15):
                local.sendall(data)
            local.shutdown(socket.SHUT_WR)

    threading.Thread(target=inward, daemon=True).start()
    while data := local.recv(1 << 15):
        channel.sendall(data)
