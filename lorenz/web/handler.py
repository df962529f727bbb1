"""What every route has in common: JSON replies, the error envelope, bounded bodies, bearer tokens."""

import re
import traceback
from collections.abc import Awaitable
from dataclasses import dataclass
from http import HTTPStatus
from types import TracebackType
from typing import Any

import msgspec
from tornado.web import HTTPError, RequestHandler, stream_request_body

from lorenz.model.daemon import Boot
from lorenz.model.messages import COORDINATOR, Notice
from lorenz.web.guard import bearer_token, holds_token
from lorenz.web.peers import Peers
from lorenz.workflow.redaction import Redactor

MAX_BODY_BYTES = 4 << 20
# A body up to this size is read and dropped before it is refused, as most clients hear nothing while they send.
MAX_DRAINED_BYTES = 64 << 20
UNAUTHORIZED: dict[str, Any] = {
    "status": 401,
    "code": "unauthorized",
    "message": "Missing or invalid daemon control token",
}


@dataclass(frozen=True)
class Context:
    boot: Boot
    peers: Peers
    redactor: Redactor

    def report_bug(self, place: str, error: BaseException | None) -> None:
        text = f"{place}: {''.join(traceback.format_exception(error))}"
        self.peers.link.send(COORDINATOR, Notice("http_error", self.redactor.text(text)))


class Refusal(HTTPError):
    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(status)
        self.envelope = {"code": code, "message": message}


def too_large() -> Refusal:
    return Refusal(413, "payload_too_large", f"The request's body is over the limit of {MAX_BODY_BYTES >> 20} MiB")


@stream_request_body
class Handler(RequestHandler):
    """A route defines `get` or `post`, and answers with `reply` or by raising a Refusal."""

    @property
    def context(self) -> Context:
        context: Context = self.settings["context"]
        return context

    def set_default_headers(self) -> None:
        self.clear_header("Server")
        self.set_header("Cache-Control", "no-store")
        self.set_header("X-Content-Type-Options", "nosniff")
        # A kept connection would die with this process, while a new one waits for the next.
        self.set_header("Connection", "close")

    def compute_etag(self) -> None:
        return None

    def prepare(self) -> None:
        self._received = bytearray()
        length = self.request.headers.get("Content-Length", "")
        if re.fullmatch(r"[0-9]{1,100}", length) and int(length) > MAX_DRAINED_BYTES:
            raise too_large()

    def data_received(self, chunk: bytes) -> None:
        if not self._finished and len(self._received) <= MAX_BODY_BYTES:
            self._received += chunk

    def head(self, *arguments: str) -> Awaitable[None] | None:
        return self.get(*arguments)

    def body(self) -> bytearray:
        if len(self._received) > MAX_BODY_BYTES:
            raise too_large()
        return self._received

    def bearer_token(self) -> bytes:
        return bearer_token(self.request.headers)

    def has_token(self) -> bool:
        return holds_token(self.request.headers, self.context.boot.lock.control_token)

    def number(self, name: str) -> int | None:
        """A query's argument, if it is there."""
        if not (text := self.get_query_argument(name, "")):
            return None
        if not re.fullmatch(r"[0-9]{1,18}", text):
            raise Refusal(400, "invalid_query", f"`{name}` must be a whole number, 0 or more")
        return int(text)

    def decode_argument(self, value: bytes, name: str | None = None) -> str:
        if name is not None:
            return value.decode(errors="replace")
        try:
            if not re.search(r"%(?![0-9A-Fa-f]{2})", self.request.path):
                return value.decode()
        except UnicodeDecodeError:
            pass
        raise Refusal(400, "invalid_path_parameter", "The path is not percent-encoded UTF-8")

    def reply(self, body: object, status: int = 200) -> None:
        self.set_status(status)
        self.set_header("Content-Type", "application/json; charset=utf-8")
        self.finish(msgspec.json.encode(body))

    def write_error(self, status_code: int, **details: Any) -> None:
        error = details["exc_info"][1] if "exc_info" in details else None
        if isinstance(error, Refusal):
            envelope = error.envelope
        elif status_code == 500:
            envelope = {"code": "internal_error", "message": f"Lorenz has a bug; see its event log. {error!r}"}
        else:
            phrase = HTTPStatus(status_code).phrase.capitalize()
            envelope = {"code": phrase.lower().replace(" ", "_"), "message": phrase}
        if status_code == 405:
            self.set_header("Allow", "GET, HEAD" if type(self).post is RequestHandler.post else "POST")
        message = envelope["message"]
        if status_code >= 500 and "context" in self.settings:  # Only these quote more than the request.
            message = self.context.redactor.text(message)
        self.reply({"error": {**envelope, "message": message}}, status_code)

    def log_exception(
        self, typ: type[BaseException] | None, value: BaseException | None, tb: TracebackType | None
    ) -> None:
        if isinstance(value, HTTPError):
            return
        if "context" in self.settings:
            self.context.report_bug(f"{self.request.method} {self.request.path[:200]}", value)
        else:  # `lorenz trace` has no daemon to tell.
            traceback.print_exception(value)


class Refuse(Handler):
    def initialize(self, status: int, code: str, message: str) -> None:
        self._refusal = Refusal(status, code, message)

    def get(self) -> None:
        raise self._refusal

    post = put = patch = delete = options = get
