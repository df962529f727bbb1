"""JSON-RPC with one bridge process.

Each pipe has a thread, since a remote process has no descriptor to select on. So the bridge's output is always
drained, and a bridge that does not read blocks nobody.
"""

import itertools
import queue
import re
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import IO, Any

from lorenz.hosts.host import Process
from lorenz.model.json_values import Json, dig, text_at
from lorenz.session.acp.updates import ROUTINE_STDERR
from lorenz.session.acp.wire import MAX_LINE_BYTES, Line, LineSplitter, decode, encode
from lorenz.session.transcript import Transcript

AUTH_REQUIRED, NOT_FOUND = -32000, -32002
METHOD_NOT_FOUND, INVALID_PARAMS, INTERNAL_ERROR = -32601, -32602, -32603
READ_BYTES = 1 << 16
MAX_STDERR_LINE_BYTES = 1 << 20
MAX_UNSENT_BYTES = 4 * MAX_LINE_BYTES
LAST_LINES = 8
_REQUEST_START = re.compile(rb'\{\s*(?:"jsonrpc":\s*"2.0",\s*)?"id":\s*(\d+|"[^"\\]*"),\s*"method"')


class RpcError(Exception):
    def __init__(self, code: Any, message: str, data: Any = None) -> None:
        super().__init__(message)
        self.code = code
        self.data = data


class Reply:
    """The future answer to one request."""

    def __init__(self) -> None:
        self.settled = threading.Event()  # Answered, or never will be.
        self.wakeup = threading.Event()  # Set when it is settled, or to wake the waiter early.
        self.message: Json | None = None

    def settle(self, message: Json | None = None) -> None:
        self.message = self.message or message
        self.settled.set()
        self.wakeup.set()

    def result(self) -> Any:
        error = dig(self.message, "error")
        if error is None:
            return dig(self.message, "result")
        text = text_at(error, "message") or encode(error).decode()
        data = dig(error, "data")
        detail = text_at(data) or text_at(data, "details") or text_at(data, "message") or text_at(data, "errorKind")
        raise RpcError(dig(error, "code"), text if detail in text else f"{text} ({detail})", data)


class Connection:
    def __init__(
        self,
        process: Process,
        transcript: Transcript,
        on_notification: Callable[[str, Any], None],
        on_request: Callable[[str, Any], Json | Future[Json]],
    ) -> None:
        self.process = process
        self.last_lines: deque[str] = deque(maxlen=LAST_LINES)  # Printed, and not protocol. Redacted.
        self._transcript = transcript
        self._on_notification = on_notification
        self._on_request = on_request
        self._ids = itertools.count(1)
        self._awaited: dict[int, Reply] = {}
        self._hung_up = False
        self._outbox: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._queued_bytes = self._sent_bytes = 0
        self._threads = [
            threading.Thread(target=work, name=f"bridge{work.__name__}", daemon=True)
            for work in (self._read_stdout, self._read_stderr, self._write_stdin)
        ]
        for thread in self._threads:
            thread.start()

    def request(self, method: str, params: Json) -> Reply:
        request_id, reply = next(self._ids), Reply()
        self._awaited[request_id] = reply
        if self._hung_up:
            reply.settle()
        self._send(id=request_id, method=method, params=params)
        return reply

    def notify(self, method: str, params: Json) -> None:
        self._send(method=method, params=params)

    def is_gone(self) -> bool:
        """A child may hold the pipe open after the bridge has died, so the process is asked too."""
        return self._hung_up or self.process.wait(0) is not None

    def end(self, patience_seconds: float, grace_seconds: float) -> int | None:
        """End the whole tree and read its last output. Returns the bridge's status if it exited by itself."""
        self._outbox.put(None)
        status = self.process.wait(patience_seconds)
        self.process.end(grace_seconds)
        for thread in self._threads:
            thread.join(2)
        return status

    def _send(self, **message: Any) -> None:
        self._outbox.put(line := encode({"jsonrpc": "2.0", **message}) + b"\n")
        self._queued_bytes += len(line)

    def _write_stdin(self) -> None:
        with suppress(OSError, ValueError), self.process.stdin as stdin:
            while (line := self._outbox.get()) is not None:
                rest = line
                while rest:
                    rest = rest[stdin.write(rest) :]
                self._sent_bytes += len(line)

    def _read_stdout(self) -> None:
        try:
            self._drain(self.process.stdout, LineSplitter(), self._receive)
        finally:
            self._hung_up = True
            for reply in list(self._awaited.values()):
                reply.settle()

    def _read_stderr(self) -> None:
        self._drain(self.process.stderr, LineSplitter(MAX_STDERR_LINE_BYTES), lambda line: self._keep("stderr", line))

    def _drain(self, stream: IO[bytes], splitter: LineSplitter, handle: Callable[[Line], None]) -> None:
        with stream:
            chunk = b"?"
            while chunk:
                try:
                    chunk = stream.read(READ_BYTES)
                except (OSError, ValueError):
                    chunk = b""
                for line in splitter.feed(chunk):
                    try:
                        handle(line)
                    except Exception as error:  # One line must never cost the rest of the stream.
                        self._transcript.add("malformed", f"a line from the bridge could not be handled: {error!r}")
                self._transcript.flush()

    def _keep(self, kind: str, line: Line) -> None:
        if text := line.data.decode(errors="replace").rstrip():
            self._transcript.add(kind, text)
            if not ROUTINE_STDERR.match(text):
                self.last_lines.append(self._transcript.one_line(text, 400))

    def _receive(self, line: Line) -> None:
        message = decode(line.data)
        method, message_id = dig(message, "method"), dig(message, "id")
        if isinstance(method, str):
            if message_id is None:
                self._on_notification(method, message.get("params"))
            else:
                self._answer(message_id, method, message.get("params"), cut=line.cut)
        elif type(message_id) is int and message_id in self._awaited:
            self._awaited.pop(message_id).settle(message)
        else:
            self._keep("malformed", line)
            if line.cut and (start := _REQUEST_START.match(line.data)):
                self._answer(decode(start[1]), "", None, cut=True)

    def _answer(self, request_id: Any, method: str, params: Any, *, cut: bool) -> None:
        if self._queued_bytes - self._sent_bytes > MAX_UNSENT_BYTES:
            return  # The bridge keeps sending requests, and reads none of the answers.
        try:
            if cut and method != "session/request_permission":
                raise RpcError(INVALID_PARAMS, f"acp_message_too_large: the limit is {MAX_LINE_BYTES >> 20} MiB")
            if isinstance(result := self._on_request(method, params), Future):
                result.add_done_callback(lambda answer: self._send(id=request_id, result=answer.result()))
            else:
                self._send(id=request_id, result=result)
        except RpcError as error:
            data = {"data": error.data} if error.data else {}
            self._send(id=request_id, error={"code": error.code, "message": str(error), **data})
