"""Serving the home repository to jobs on worker agents. `lorenz.model.home_exchange` explains the calls."""

import secrets
import shutil
import threading
from collections.abc import Callable
from pathlib import Path

from msgspec.structs import replace

from actors.actor import Actor
from lorenz.dispatcher.remote_job import RemoteJob
from lorenz.git.errors import NeedsPerson
from lorenz.git.payload import IncomingPayload, OutgoingPayload
from lorenz.hosts.workspace import WorkspaceError
from lorenz.model.home_exchange import MAX_CHUNK_BYTES, MAX_TEXT_BYTES, PATIENCE_MS, HomeAnswer, HomeCall, HomeFailure
from lorenz.model.repos import without_credentials
from lorenz.model.workspaces import CheckoutSpec

Serve = Callable[[CheckoutSpec, bytes, Path | None, Path, threading.Event | None], bytes]

EXCHANGES_AT_ONCE = 4  # For each job. One more replaces the one that has been quiet for longest.
ABANDONED_AFTER_TICKS = 2 * PATIENCE_MS // 1000
NOT_ITS_JOB = HomeFailure("unreachable", "the daemon does not count this job as live on this worker")
NO_REPOSITORY = HomeFailure("workspace", "this job was started without workspace.repo, so it has no home repository")


class _Exchange:
    """One request and its answer. Only the inbox thread changes it, except that its own thread sets `result`."""

    def __init__(self, job: RemoteJob, folder: Path) -> None:
        self.job, self.attempt = job, secrets.token_hex(8)
        self.folder = folder / self.attempt
        self.request: IncomingPayload | None = None
        self.result: OutgoingPayload | HomeFailure | None = None
        self.is_submitted = False
        self.is_served = threading.Event()
        self.cancel = threading.Event()
        self.quiet_ticks = 0

    def take(self, call: HomeCall) -> IncomingPayload:
        """Raises OSError or WorkspaceError."""
        if self.request is None:
            self.folder.mkdir(0o700, parents=True)
            if not 0 <= call.size.text <= MAX_TEXT_BYTES:
                raise WorkspaceError(f"a request to the home repository may be up to {MAX_TEXT_BYTES >> 20} MiB")
            if not 0 <= (call.size.file or 0) <= shutil.disk_usage(self.folder).free:
                raise OSError(f"{self.folder.parent} has no room for a bundle of {call.size.file} bytes")
            self.request = IncomingPayload(call.size, self.folder / "upload")
        if call.offset == self.request.received:
            self.request.append(call.chunk)
        return self.request

    def delete(self) -> None:
        """It waits for git to stop, and a large file takes long to delete."""
        if self.is_submitted:
            self.is_served.wait()
        shutil.rmtree(self.folder, ignore_errors=True)


class HomeExchanges:
    """The exchanges that are under way, of all remote jobs."""

    def __init__(self, actor: Actor, folder: Path, serve: Serve, redact: Callable[[str], str]) -> None:
        self._actor, self._folder, self._serve, self._redact = actor, folder, serve, redact
        self._exchanges: dict[tuple[str, str], _Exchange] = {}  # By job and exchange.
        self._sources: dict[str, str] = {}  # Each `workspace.repo` without its credentials -> with them.
        left_behind = list(folder.glob("*"))  # By an earlier Dispatcher.
        if left_behind:
            actor.in_background(lambda: _delete_all(left_behind))

    def learn_source(self, source: str) -> None:
        """Records hold no credentials, so an adopted job uses the latest that were seen for its repository."""
        self._sources[without_credentials(source)] = source

    def call(self, job: RemoteJob | None, call: HomeCall) -> HomeAnswer:
        """`job` is None unless the caller is the worker that has it."""
        if job is None or not job.is_live:
            return HomeAnswer(failure=NOT_ITS_JOB)
        if (checkout := job.record.checkout) is None:
            return HomeAnswer(failure=NO_REPOSITORY)
        key = job.record.id, call.exchange
        if call.closing:
            self._close(key)
            return HomeAnswer()
        exchange = self._exchanges.get(key) or self._open(key, job)
        exchange.quiet_ticks = 0
        try:
            return self._advance(exchange, checkout, call)
        except (OSError, WorkspaceError) as error:
            self._close(key)
            return HomeAnswer(failure=self._failure(error))

    def tick(self) -> None:
        for key, exchange in list(self._exchanges.items()):
            exchange.quiet_ticks += 1
            if exchange.quiet_ticks > ABANDONED_AFTER_TICKS or not exchange.job.is_live:
                self._close(key)

    def _open(self, key: tuple[str, str], job: RemoteJob) -> _Exchange:
        others = [other for other, exchange in self._exchanges.items() if exchange.job is job]
        if len(others) >= EXCHANGES_AT_ONCE:
            self._close(max(others, key=lambda other: self._exchanges[other].quiet_ticks))
        exchange = self._exchanges[key] = _Exchange(job, self._folder)
        return exchange

    def _close(self, key: tuple[str, str]) -> None:
        if exchange := self._exchanges.pop(key, None):
            exchange.cancel.set()
            self._actor.in_background(exchange.delete)

    def _advance(self, exchange: _Exchange, checkout: CheckoutSpec, call: HomeCall) -> HomeAnswer:
        request = exchange.take(call)
        if request.is_complete and not exchange.is_submitted:
            exchange.is_submitted = True
            source = exchange.job.source or self._sources.get(checkout.source, checkout.source)
            self._actor.in_background(lambda: self._carry_out(exchange, replace(checkout, source=source), request))
        answer = HomeAnswer(attempt=exchange.attempt, received=request.received)
        match exchange.result:
            case HomeFailure() as failure:
                return replace(answer, failure=failure)
            case OutgoingPayload() as reply:
                chunk = reply.read(max(call.wanted_offset, 0), min(max(call.wanted_bytes, 0), MAX_CHUNK_BYTES))
                return replace(answer, size=reply.size, chunk=chunk)
        return answer

    def _carry_out(self, exchange: _Exchange, checkout: CheckoutSpec, request: IncomingPayload) -> None:
        download = exchange.folder / "download"
        try:
            text = self._serve(checkout, request.text, request.file, download, exchange.cancel)
            exchange.result = OutgoingPayload(text, download if download.exists() else None)
        except Exception as error:  # The job would repeat a request that crashed the Dispatcher.
            exchange.result = self._failure(error)
        finally:
            exchange.is_served.set()

    def _failure(self, error: Exception) -> HomeFailure:
        if isinstance(error, NeedsPerson):
            return HomeFailure("needs_person", self._redact(str(error)))
        if isinstance(error, WorkspaceError):
            return HomeFailure("workspace", self._redact(str(error)))
        cause = str(error) if isinstance(error, OSError) else repr(error)
        return HomeFailure("workspace", self._redact(f"the daemon could not serve the home repository: {cause}"))


def _delete_all(folders: list[Path]) -> None:
    for folder in folders:
        shutil.rmtree(folder, ignore_errors=True)
