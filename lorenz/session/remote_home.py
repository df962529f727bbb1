"""The HomeLink of a job on a worker agent. `lorenz.model.home_exchange` explains the calls."""

import http.client
import secrets
import shutil
import threading
import time
from contextlib import closing, suppress
from pathlib import Path
from urllib.parse import urlsplit

import msgspec

from actors.jobs import Job
from lorenz.git.errors import NeedsPerson
from lorenz.git.payload import IncomingPayload, OutgoingPayload
from lorenz.hosts.host import UnreachableError
from lorenz.hosts.workspace import WorkspaceError
from lorenz.model.home_exchange import (
    MAX_CHUNK_BYTES,
    PATIENCE_MS,
    ROUTE,
    HomeAnswer,
    HomeCall,
    answer_path,
    call_path,
)

MIN_CHUNK_BYTES = 32 << 10
CHUNK_SECONDS = 0.5  # Beats wait behind a chunk, so its size is kept to what the link carries in about this time.
FIRST_POLL_SECONDS, LAST_POLL_SECONDS = 0.005, 0.5
UPLINK_TIMEOUT_SECONDS = 2
RETRY_SECONDS = 0.2
ERRORS = {"unreachable": UnreachableError, "workspace": WorkspaceError, "needs_person": NeedsPerson}


class RemoteHome:
    def __init__(self, mcp_url: str, job: Job) -> None:
        self._address, self._job = urlsplit(mcp_url).netloc, job

    def exchange(self, request: bytes, upload: Path | None, download: Path, cancel: threading.Event | None) -> bytes:
        """Setting `cancel` ends it with UnreachableError, and cancels the daemon's work on it."""
        try:
            payload = OutgoingPayload(request, upload)
            with closing(_Exchange(self._address, self._job, payload, cancel or threading.Event())) as exchange:
                return exchange.carry_out(download)
        except (UnreachableError, WorkspaceError):
            download.unlink(missing_ok=True)
            raise
        except OSError as error:
            download.unlink(missing_ok=True)
            raise WorkspaceError(f"the worker could not exchange commits with the daemon: {error}") from None


class _Exchange:
    def __init__(self, address: str, job: Job, request: OutgoingPayload, cancel: threading.Event) -> None:
        self._address, self._job, self._request, self._cancel = address, job, request, cancel
        self._id = f"home-{secrets.token_hex(16)}"
        self._calls = 0
        self._chunk_bytes = MIN_CHUNK_BYTES
        (job.folder / self._id).mkdir(0o700)

    def carry_out(self, download: Path) -> bytes:
        attempt, sent, pause = "", 0, FIRST_POLL_SECONDS
        reply: IncomingPayload | None = None
        while reply is None or not reply.is_complete:
            answer = self._call(sent, reply.received if reply else 0)
            if answer.failure:
                raise ERRORS[answer.failure.kind](answer.failure.text)
            sent = answer.received
            if answer.attempt != attempt and reply:  # What has come so far is part of another answer.
                reply = None
            elif answer.size:
                reply = reply or IncomingPayload(answer.size, download)
                reply.append(answer.chunk)
            elif sent == self._request.size.total:
                self._cancel.wait(pause)
                pause = min(pause * 1.5, LAST_POLL_SECONDS)
            attempt = answer.attempt
        return reply.text

    def close(self) -> None:
        """Tell the daemon, once. If it misses that, it drops the exchange after a while, or with the job."""
        with suppress(OSError):
            self._write(HomeCall(exchange=self._id, size=self._request.size, closing=True))
            self._notify_uplink()
        shutil.rmtree(self._job.folder / self._id, ignore_errors=True)

    def _call(self, sent: int, received: int) -> HomeAnswer:
        call = HomeCall(
            exchange=self._id,
            size=self._request.size,
            offset=sent,
            chunk=self._request.read(sent, self._chunk_bytes),
            wanted_offset=received,
            wanted_bytes=self._chunk_bytes,
        )
        path, started = self._write(call), time.monotonic()
        while not answer_path(path).exists():
            if self._cancel.is_set():
                raise UnreachableError("the exchange of commits with the daemon was canceled")
            if time.monotonic() - started > PATIENCE_MS / 1000:
                raise UnreachableError(f"the daemon has not answered this worker for {PATIENCE_MS // 1000} s")
            if not self._notify_uplink():
                self._cancel.wait(RETRY_SECONDS)
        answer = msgspec.json.decode(answer_path(path).read_bytes(), type=HomeAnswer)
        path.unlink()
        answer_path(path).unlink()
        if moved := len(call.chunk) + len(answer.chunk):
            fitting = int(moved * CHUNK_SECONDS / (time.monotonic() - started))
            self._chunk_bytes = max(MIN_CHUNK_BYTES, min(fitting, 2 * self._chunk_bytes, MAX_CHUNK_BYTES))
        return answer

    def _write(self, call: HomeCall) -> Path:
        self._calls += 1
        path = call_path(self._job.folder, self._id, self._calls)
        path.write_bytes(msgspec.json.encode(call))
        return path

    def _notify_uplink(self) -> bool:
        """Point the Uplink to the latest call, and wait a moment for the answer. False if it did not take the call."""
        try:
            with closing(http.client.HTTPConnection(self._address, timeout=UPLINK_TIMEOUT_SECONDS)) as uplink:
                uplink.request("POST", f"{ROUTE}/{self._job.folder.name}/{self._id}/{self._calls}")
                return uplink.getresponse().status == http.client.NO_CONTENT
        except (OSError, http.client.HTTPException):
            return False
