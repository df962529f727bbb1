"""The base of the stand-in servers: real HTTP on loopback, with a request log and faults to inject."""

import json
import math
import re
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

HTML = b"<!DOCTYPE html>\n<html><body><h1>Something went wrong</h1></body></html>"


@dataclass
class Request:
    method: str
    path: str  # Still percent-encoded.
    query: dict[str, str]
    headers: Message
    body: bytes
    query_pairs: list[tuple[str, str]] = field(default_factory=list)  # With each value of a repeated name.

    @property
    def json(self):
        return json.loads(self.body) if self.body else None

    @property
    def form(self):
        return dict(parse_qsl(self.body.decode(), keep_blank_values=True))


@dataclass
class Response:
    body: Any = None  # Bytes go as they are, None is no body, and anything else is JSON.
    status: int = 200
    headers: dict[str, str] = field(default_factory=dict)
    cut_off: bool = False  # The connection closes halfway through the body.


@dataclass
class Fault:
    name: str
    times: float
    when: Callable[[Request], bool]


def route(routes: dict[str, str], request: Request, root: str = "") -> tuple[str, list[str]]:
    """The name of the method that answers, and the decoded value of each `*` in its route."""
    asked = f"{request.method} {request.path.removeprefix(root)}"
    for pattern, name in sorted(routes.items(), key=lambda item: item[0].count("*")):
        if request.path.startswith(root) and (found := re.fullmatch(pattern.replace("*", "([^/]+)"), asked)):
            return name, list(map(unquote, found.groups()))
    raise AssertionError("the stand-in has no such route")


class StandIn:
    """A subclass keeps the service's state and overrides `handle`, which runs under `lock`.

    An exception in `handle`, such as a failed assertion about the specification, goes into `violations`, and fails
    the test. Each fault is a method `fault_<name>`. Override those that the service words in its own way.
    """

    def __init__(self):
        self.lock = threading.RLock()
        self.requests: list[Request] = []
        self.violations: list[str] = []
        self._fault: Fault | None = None
        self._healed = threading.Event()
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.stand_in = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def handle(self, request: Request) -> Response:
        raise NotImplementedError

    def inject(self, name: str, times: float = math.inf, when: Callable[[Request], bool] = lambda _: True):
        """The next `times` requests for which `when` holds meet the fault. It replaces any earlier one."""
        self.heal()
        self._healed = threading.Event()
        self._fault = Fault(name, times, when)

    def heal(self):
        self._fault = None
        self._healed.set()

    def close(self):
        self.heal()
        self._server.shutdown()
        self._server.server_close()

    def serve(self, request: Request) -> Response:
        with self.lock:
            return self.handle(request)

    def fault_timeout(self, request):
        """Silence until `heal`. The request has no effect."""
        self._healed.wait(120)
        return self.fault_server_error(request)

    def fault_server_error(self, request):
        return Response({"message": "Internal error"}, 500)

    def fault_html_page(self, request):
        return Response(HTML, 502, {"Content-Type": "text/html"})

    def fault_sign_in_page(self, request):
        return Response(HTML, 200, {"Content-Type": "text/html"})

    def fault_empty_reply(self, request):
        return Response({})

    def fault_expired_token(self, request):
        return Response({"message": "Bad credentials"}, 401)

    def fault_rate_limit(self, request):
        """Ask for no more than a few hundredths of a second, to keep the tests fast."""
        return Response({"message": "Too many requests"}, 429, {"Retry-After": "0"})

    def fault_partial_page(self, request):
        response = self.serve(request)
        response.cut_off = True
        return response

    def fault_lost_reply(self, request):
        """The request takes effect, and then a proxy fails."""
        self.serve(request)
        return self.fault_html_page(request)

    def fault_garbled_reply(self, request):
        """The request takes effect, and the reply says nothing of it."""
        return Response({}, self.serve(request).status)

    def fault_bad_cursor(self, request):
        """Serve the request, but have a page that is not the last lead nowhere, or back to itself."""
        raise NotImplementedError

    def _answer(self, request: Request) -> Response:
        try:
            with self.lock:
                self.requests.append(request)
                fault = self._fault
                strikes = fault and fault.times > 0 and fault.when(request)
                if strikes:
                    fault.times -= 1
            return getattr(self, f"fault_{fault.name}")(request) if strikes else self.serve(request)
        except Exception:
            self.violations.append(f"{request.method} {request.path}: {traceback.format_exc()}")
            return Response({"message": "The stand-in found a violation"}, 418)


class _Server(ThreadingHTTPServer):
    request_queue_size = 128

    def handle_error(self, request, client_address):
        pass  # A client that gave up waiting.


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def answer(self):
        length = int(self.headers.get("Content-Length", 0))
        url, body = urlsplit(self.path), self.rfile.read(length)
        if len(body) < length:
            return  # The daemon was ended between a request's headers and its body.
        pairs = parse_qsl(url.query, keep_blank_values=True)
        request = Request(self.command, url.path, dict(pairs), self.headers, body, pairs)
        response = self.server.stand_in._answer(request)
        content = b"" if response.body is None else response.body
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.close_connection |= response.cut_off
        with suppress(OSError):
            self.send_response(response.status)
            for name, value in ({"Content-Type": "application/json"} | response.headers).items():
                self.send_header(name, value)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content[: len(content) // 2] if response.cut_off else content)

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = answer

    def log_message(self, *_):
        pass
