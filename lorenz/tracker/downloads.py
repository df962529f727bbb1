"""Issues' files on their way to runs. Each is fetched once, into a temporary file, and read from there in chunks."""

import hashlib
import os
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from typing import IO

from lorenz.model.attachments import CHUNK_BYTES, MAX_FILE_BYTES, AttachmentChunk, ListedAttachment
from lorenz.remote.errors import RateLimited, Unavailable
from lorenz.remote.limiter import deadline, timing, tool_call
from lorenz.remote.recent import Recent
from lorenz.sdk import Attachment, TrackerClient, TrackerError

RECALLED_FILES = 2000
OPEN_FILES = 64
RETRIES = 2
TOO_LARGE = f"it is larger than {MAX_FILE_BYTES >> 20} MiB"


class Downloads:
    """Its methods may block or raise, and are safe from any thread."""

    def __init__(self, client: Callable[[], TrackerClient]) -> None:
        self._client = client
        self._listed = Recent[Attachment](RECALLED_FILES)
        # A temporary file is deleted when the last reference to it goes.
        self._fetched = Recent[IO[bytes] | None](OPEN_FILES)

    @tool_call()
    def list(self, issue_id: str) -> tuple[ListedAttachment, ...]:
        files = {
            hashlib.sha256(repr((issue_id, str(file.id))).encode()).hexdigest(): file
            for file in self._client().attachments(issue_id)
        }
        for key, file in files.items():
            self._listed.keep(f"{issue_id} {key}", file)
        return tuple(ListedAttachment(key, file.name, file.size, file.link) for key, file in files.items())

    def read(self, issue_id: str, key: str, offset: int) -> AttachmentChunk:
        name = f"{issue_id} {key}"  # So that a run reads only its own issue's.
        if not self._listed.get(name):  # An earlier Tracker listed it.
            self.list(issue_id)
        if not (attachment := self._listed.get(name)):
            raise TrackerError("the issue no longer has it")
        file = self._fetched.get(name) or _fetch(attachment)
        data = os.pread(file.fileno(), CHUNK_BYTES, offset)
        is_last = offset + len(data) >= os.fstat(file.fileno()).st_size
        self._fetched.keep(name, None if is_last else file)
        return AttachmentChunk(data, is_last)


@tool_call()
def _fetch(attachment: Attachment) -> IO[bytes]:
    """Downloads a file, and retries a passing fault here, since a run asks for each file only once."""
    if (attachment.size or 0) > MAX_FILE_BYTES:
        raise TrackerError(TOO_LARGE)
    for attempt in range(RETRIES):
        try:
            return _copy(attachment)
        except (RateLimited, Unavailable):
            wait = timing.first_retry * 2**attempt
            if time.monotonic() + wait > deadline():
                raise
            time.sleep(wait)
    return _copy(attachment)


def _copy(attachment: Attachment) -> IO[bytes]:
    with ExitStack() as on_failure:
        file = on_failure.enter_context(tempfile.TemporaryFile())
        for piece in attachment.read():
            if file.tell() + len(piece) > MAX_FILE_BYTES:
                raise TrackerError(TOO_LARGE)
            file.write(piece)
        file.flush()
        on_failure.pop_all()
    return file
