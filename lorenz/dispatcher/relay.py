"""Remote agents' requests to `/mcp`. Each is passed to Web at most once, however often its worker repeats it."""

import hashlib
import http.client
from collections.abc import Callable, Iterable
from contextlib import closing
from urllib.parse import urlsplit

import orjson

from actors.actor import Actor
from actors.wire import Message
from lorenz.dispatcher.remote_job import RemoteJob
from lorenz.model.uplink import RelayAnswer, RelayCall

CALLS_AT_ONCE = 32  # For each run.
CALLS_ON_RECORD = 256
KEPT_TICKS = 120  # Longer than a worker goes on asking.
TIMEOUT_SECONDS = 60
UNAUTHORIZED = orjson.dumps({"error": {"code": "unauthorized", "message": "Missing or invalid MCP bearer token"}})


class Relayed(Message, frozen=True):
    """From a request's thread to the inbox: Web has answered."""

    job: str
    worker: str
    answer: RelayAnswer


class Relay:
    """Makes remote agents' calls to Web, and keeps the answers for repeats."""

    def __init__(self, actor: Actor, mcp_url: str, send: Callable[[str, Message], None]) -> None:
        self._actor = actor
        self._url = urlsplit(mcp_url)
        self._send = send
        self._running: set[tuple[str, str]] = set()  # Job and call.
        self._answers: dict[tuple[str, str], tuple[int, RelayAnswer]] = {}  # By worker and call.
        self._ticks = 0

    def call(self, worker: str, call: RelayCall, its_jobs: Iterable[RemoteJob]) -> None:
        digest = hashlib.sha256(call.token.encode()).hexdigest()
        job = next((job for job in its_jobs if job.record.report and job.record.report.token_hash == digest), None)
        if (worker, call.id) in self._answers:
            self._send(worker, self._answers[worker, call.id][1])
        elif job is None or not job.is_live:
            self._send(worker, RelayAnswer(call.id, 401, UNAUTHORIZED))
        elif (job.record.id, call.id) in self._running:
            pass
        elif call.id in job.record.calls:  # An earlier Dispatcher began it.
            self._send(worker, RelayAnswer(call.id, 0))
        elif sum(key == job.record.id for key, _ in self._running) < CALLS_AT_ONCE:
            job.update(calls=(*job.record.calls, call.id)[-CALLS_ON_RECORD:])
            self._running.add((job.record.id, call.id))
            self._actor.in_background(lambda: Relayed(job.record.id, worker, self._post(call)))

    def finish(self, done: Relayed) -> None:
        self._running.discard((done.job, done.answer.id))
        self._answers[done.worker, done.answer.id] = self._ticks, done.answer
        self._send(done.worker, done.answer)

    def tick(self) -> None:
        self._ticks += 1
        self._answers = {key: kept for key, kept in self._answers.items() if self._ticks - kept[0] < KEPT_TICKS}

    def _post(self, call: RelayCall) -> RelayAnswer:
        headers = {"Authorization": f"Bearer {call.token}", "Content-Type": "application/json"}
        try:
            with closing(http.client.HTTPConnection(self._url.netloc, timeout=TIMEOUT_SECONDS)) as web:
                web.request("POST", self._url.path, call.body, headers)
                response = web.getresponse()
                return RelayAnswer(call.id, response.status, response.read())
        except (OSError, ValueError, http.client.HTTPException):
            return RelayAnswer(call.id, 0)
