"""A Session's own requests to Lorenz's MCP server.

That is always ours and on this machine, so HTTP/1.0 over a socket serves. `http.client` would cost each run 0.6 MB.
"""

import socket
import threading
import time
from contextlib import suppress
from urllib.parse import urlsplit

from lorenz.session.agents import McpServer

ANSWER_SECONDS = 60
STOP_CHECK_SECONDS = 0.2
SERVICE_UNAVAILABLE = 503


def post(server: McpServer, body: bytes, stop: threading.Event) -> tuple[int, bytes]:
    """The answer's status and body. The tracker may be slow, so `stop` ends the wait. Raises OSError and ValueError."""
    url, deadline = urlsplit(server.url), time.monotonic() + ANSWER_SECONDS
    head = (
        f"POST {url.path} HTTP/1.0\r\nHost: {url.netloc}\r\nAuthorization: Bearer {server.token}\r\n"
        f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n"
    )
    answer = bytearray()
    with socket.create_connection((url.hostname, url.port or 80), ANSWER_SECONDS) as connection:
        connection.sendall(head.encode() + body)
        connection.settimeout(STOP_CHECK_SECONDS)
        while not stop.is_set() and time.monotonic() < deadline:
            with suppress(TimeoutError):
                if not (chunk := connection.recv(1 << 16)):
                    _version, status, rest = bytes(answer).split(b" ", 2)
                    return int(status), rest.partition(b"\r\n\r\n")[2]
                answer += chunk
    raise TimeoutError
