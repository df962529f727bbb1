"""How a job on a worker agent reaches the home repository: one `HomeLink.exchange`, as a series of calls.

The job makes one call at a time, which is the flow control. Each call and each answer states how far its sender has
got, so any may be lost or repeated. A Dispatcher that does not know the exchange says that it has received nothing,
and the job starts again from there.

Between the job and its Uplink, calls and answers are files in the job's folder, which no other user can read or write.
The job's request to the Uplink's loopback port only says which file to look at.
"""

from pathlib import Path
from typing import Literal

from msgspec import Struct

from actors.wire import Message

PATIENCE_MS = 60_000  # A job gives up when the daemon has not answered for this long.
MAX_CHUNK_BYTES = 4 << 20
MAX_TEXT_BYTES = 64 << 20  # Of a request, which is held in memory. A file has no limit.
ROUTE = "/home"  # POST <ROUTE>/<job>/<exchange>/<call>. It returns when the answer is there, or after a second.


class PayloadSize(Struct, frozen=True):
    """A payload is a request or an answer, followed by the file that goes with it."""

    text: int
    file: int | None  # None: there is no file.

    @property
    def total(self) -> int:
        return self.text + (self.file or 0)


class HomeCall(Message, frozen=True, kw_only=True):
    """-> HomeAnswer, at once. It carries a chunk of the request, or asks for a chunk of the answer."""

    job: str = ""  # The Uplink sets it, from the folder that the call was in.
    exchange: str
    size: PayloadSize  # Of the request's payload.
    offset: int = 0
    chunk: bytes = b""
    wanted_offset: int = 0  # In the answer's payload.
    wanted_bytes: int = 0
    closing: bool = False  # The job has its answer, or no longer wants one.


class HomeFailure(Struct, frozen=True):
    """Why an exchange has failed."""

    kind: Literal["unreachable", "workspace", "needs_person"]
    text: str


class HomeAnswer(Message, frozen=True, kw_only=True):
    """How much of the request has arrived, with a chunk of the answer once that is ready."""

    attempt: str = ""  # Differs each time that the daemon starts the exchange, since its answer may differ too.
    received: int = 0
    size: PayloadSize | None = None  # Of the answer's payload. None: it is not ready.
    chunk: bytes = b""  # From the call's `wanted_offset`.
    failure: HomeFailure | None = None


def call_path(job_folder: Path, exchange: str, number: int) -> Path:
    return job_folder / exchange / f"{number}.call"


def answer_path(call: Path) -> Path:
    return call.with_suffix(".answer")
