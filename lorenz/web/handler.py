"""What every route has in common: JSON replies, the error envelope, bounded bodies, queries."""

import re
import traceback
from collections.abc import Awaitable
from http import HTTPStatus
from typing import Any

import msgspec
from tornado.web import HTTPError, RequestHandler, stream_request_body

MAX_BODY_BYTES = 4 << 20
# A body up to this size is read and dropped before it is refused, as most clients hear nothing while they send.
MAX_DRAINED_BYTES = 64 << 20
UNAUTHORIZED: dict[str, Any] = {
    "status": 401,
    "code": "unauthorized",
    "message": "Missing or invalid daemon control token. `lorenz token` prints it.",
}


class Refusal(HTTPError):
    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(status)
        self.code, self.message = code, message


def too_large() -> Refusal:
    return Refusal(413, "payload_too_large", f"The request's body is over the limit of {MAX_BODY_BYTES >> 20} MiB")


@stream_request_body
class Handler(RequestHandler):
    """A route defines `get` or `post`, and answers with `reply` or by raising a Refusal."""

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

    def query(self, name: str) -> str:
        return self.get_query_argument(name, "")

    def number(self, name: str) -> int | None:
        if not (text := self.query(name)):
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
        self.reply_encoded(msgspec.json.encode(body), status)

    def reply_encoded(self, json: bytes, status: int = 200) -> None:
        self.set_status(status)
        self.set_header("Content-Type", "application/json; charset=utf-8")
        self.finish(json)

    def write_error(self, status_code: int, **details: Any) -> None:
        error = details["exc_info"][1] if "exc_info" in details else None
        if isinstance(error, Refusal):
            code, message = error.code, error.message
        elif status_code == 500:
            code, message = "internal_error", f"Lorenz has a bug; see its event log. {error!r}"
        else:
            message = HTTPStatus(status_code).phrase.capitalize()
            code = message.lower().replace(" ", "_")
        if status_code == 405:
            self.set_header("Allow", "GET, HEAD" if type(self).post is RequestHandler.post else "POST")
        if status_code >= 500:  # Only these quote more than the request.
            message = self.redact(message)
        self.reply({"error": {"code": code, "message": message}}, status_code)

    def log_exception(self, typ: object, value: BaseException | None, tb: object) -> None:
        if not isinstance(value, HTTPError):
            self.report_bug(value)

    def redact(self, text: str) -> str:
        """With no daemon there are no secrets, and no event log."""
        return text

    def report_bug(self, error: BaseException | None) -> None:
        traceback.print_exception(error)


class Refuse(Handler):
    def initialize(self, status: int, code: str, message: str) -> None:
        self._refusal = Refusal(status, code, message)

    def get(self) -> None:
        raise self._refusal

    post = put = patch = delete = options = get
