"""Bringing an issue's files into the workspace, and telling the agent of them."""

import base64
import math
import posixpath
import re
import shlex
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import TypeVar

import msgspec
import orjson

from lorenz.hosts.host import UNFINISHED
from lorenz.hosts.workspace import LORENZ_FOLDER
from lorenz.model import attachments
from lorenz.model.attachments import MAX_FILES, MAX_TOTAL_BYTES, AttachmentChunk, AttachmentsListed, ListedAttachment
from lorenz.model.json_values import dig, text_at
from lorenz.sandbox.sandbox import Sandbox
from lorenz.session.agents import Image, McpServer, NewFiles
from lorenz.session.mcp_client import SERVICE_UNAVAILABLE, post
from lorenz.session.transcript import Transcript

Answer = TypeVar("Answer")

FOLDER = f"{LORENZ_FOLDER}/attachments"
WRITE_SECONDS = 60
AWAY_SECONDS = 10  # A restart of the daemon takes less.
FETCH_SECONDS = 120  # For all files before one turn. Those that are left come before the next.
RETRY_SECONDS = 0.2
# The models' APIs refuse an image over 5 MB in base64, and a request over 20 MB.
MAX_IMAGE_BYTES, MAX_SHOWN_BYTES, MAX_SHOWN = 3_700_000, 10_000_000, 10
MEDIA_TYPES = {rb"\x89PNG\r\n": "png", rb"\xff\xd8\xff": "jpeg", rb"GIF8[79]a": "gif", rb"(?s)RIFF....WEBP": "webp"}


class FetchError(Exception):
    pass


class Unanswered(FetchError):
    """The daemon did not answer in time, so another try may work."""


class Attachments:
    """Fetches one run's files. Its methods block, raise nothing, and are safe from any thread."""

    def __init__(
        self, mcp: McpServer, sandbox: Sandbox, workspace: str, transcript: Transcript, stop: threading.Event
    ) -> None:
        self._mcp, self._sandbox, self._workspace = mcp, sandbox, workspace
        self._transcript, self._stop = transcript, stop
        self.is_incomplete = False  # The last listing failed, or a file is worth another try.
        self._seen: set[str] = set()
        self._untold = NewFiles()
        self._total_bytes = self._shown_bytes = self._shown = 0
        self._lock = threading.Lock()

    def fetch(self, *, agent_knows_those_here: bool = False) -> NewFiles:
        """Bring in the files that are new. It returns them again each time, until `mark_told`."""
        with self._lock:
            try:
                files = self._ask(attachments.LIST_METHOD, {}, AttachmentsListed).files
                self.is_incomplete = False
            except FetchError as error:
                self._transcript.warn(
                    None if self._stop.is_set() else f"the issue's files could not be listed: {error}"
                )
                files, self.is_incomplete = (), True
            new = [file for file in files if file.key not in self._seen]
            room = max(MAX_FILES - len(self._seen), 0)
            self._seen |= {file.key for file in new}
            deadline = time.monotonic() + FETCH_SECONDS
            for file in new[:room]:
                self._bring(file, agent_knows_those_here, deadline)
            if new[room:]:
                self._add_failure(f"{len(new[room:])} more", f"a run gets at most {MAX_FILES} files")
            return self._untold

    def mark_told(self, told: NewFiles) -> None:
        with self._lock:
            self._untold = NewFiles(self._untold.lines[len(told.lines) :], self._untold.images[len(told.images) :])

    def _bring(self, file: ListedAttachment, may_be_known: bool, deadline: float) -> None:
        path = f"{FOLDER}/{file.key[:8]}-{safe_name(file.name)}"
        label = f"`{path}`" + (f" (in the text: {self._transcript.one_line(file.link, 300)})" if file.link else "")
        try:
            if time.monotonic() > deadline:
                raise Unanswered(f"the files before it took over {FETCH_SECONDS} s")
            is_known = may_be_known and self._sandbox.for_hook("").kind(f"{self._workspace}/{path}") == "file"
            start = self._save(self._chunks(file), path)
        except (FetchError, OSError) as error:
            if isinstance(error, Unanswered):
                self._seen.remove(file.key)
                self.is_incomplete = True
            self._add_failure(safe_name(file.name), str(error))
        else:
            self._add(label, None if is_known else self._as_image(safe_name(file.name), start))

    def _add_failure(self, what: str, why: str) -> None:
        why = self._transcript.one_line(why, 400)
        self._transcript.warn(None if self._stop.is_set() else f"a file of the issue was not fetched: {what}: {why}")
        self._add(f"{what}: not fetched: {why}", None)

    def _add(self, line: str, image: Image | None) -> None:
        self._untold = NewFiles((*self._untold.lines, f"- {line}"), (*self._untold.images, *filter(None, [image])))

    def _chunks(self, file: ListedAttachment) -> Iterator[bytes]:
        offset, is_last = 0, False
        while not is_last:
            chunk = self._ask(attachments.READ_METHOD, {"key": file.key, "offset": offset}, AttachmentChunk)
            offset, is_last = offset + len(chunk.data), chunk.is_last
            if self._total_bytes + max(offset, file.size or 0) > MAX_TOTAL_BYTES:
                raise FetchError(f"a run gets at most {MAX_TOTAL_BYTES >> 20} MiB of files")
            yield chunk.data
        self._total_bytes += offset

    def _save(self, chunks: Iterator[bytes], path: str) -> bytes:
        """Write the file, and return its first bytes.

        The agent may be at work and swap a folder for a link, so a confined process writes it.
        """
        start = bytearray()
        script = (
            f'[ ! -L {LORENZ_FOLDER} ] && [ ! -L {FOLDER} ] || {{ echo "{FOLDER} is behind a symlink" >&2; exit 1; }}\n'
            f'mkdir -p {FOLDER} && cd {FOLDER} && {{ [ -s .gitignore ] || echo "*" >|.gitignore; }} &&\n'
            f'file=$(mktemp {UNFINISHED}XXXXXX) && trap \'rm -f "$file"\' EXIT && cat >|"$file" &&\n'
            f'mv -f "$file" {shlex.quote(posixpath.basename(path))}'
        )
        process = self._sandbox.for_hook("").spawn(script, self._workspace)
        try:
            with suppress(BrokenPipeError):  # Its exit status, below, reports the failure.
                for chunk in chunks:
                    start += chunk[: MAX_IMAGE_BYTES + 1 - len(start)]
                    while chunk:
                        chunk = chunk[process.stdin.write(chunk) :]
            process.stdin.close()
            if (status := process.wait(WRITE_SECONDS)) != 0:
                said = process.stderr.read(4096).decode(errors="replace") if status else "it took too long"
                raise FetchError(f"it could not be written: {said}")
        finally:
            process.end(0.5)  # Before its input closes, or half a file would get the name.
            for stream in (process.stdin, process.stdout, process.stderr):
                stream.close()
        return bytes(start)

    def _as_image(self, name: str, content: bytes) -> Image | None:
        """The file as an image for the prompt, if it is one and fits.

        Its type is read from its content, since an API refuses an image that is not of the stated type.
        """
        kind = next((kind for magic, kind in MEDIA_TYPES.items() if re.match(magic, content)), None)
        has_room = self._shown < MAX_SHOWN and self._shown_bytes + len(content) <= MAX_SHOWN_BYTES
        if not kind or len(content) > MAX_IMAGE_BYTES or not has_room:
            return None
        self._shown, self._shown_bytes = self._shown + 1, self._shown_bytes + len(content)
        return Image(name, f"image/{kind}", base64.b64encode(content).decode())

    def _ask(self, method: str, params: dict[str, object], expected: type[Answer]) -> Answer:
        body, deadline = orjson.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}), math.inf
        while not self._stop.is_set():
            try:
                status, answer = post(self._mcp, body, self._stop)
                reply = orjson.loads(answer)
            except (OSError, ValueError):
                pass  # The daemon may be restarting.
            else:
                if dig(reply, "result") is not None:
                    return msgspec.convert(reply["result"], expected)
                if status != SERVICE_UNAVAILABLE:
                    raise FetchError(text_at(reply, "error", "message"))
            deadline = min(deadline, time.monotonic() + AWAY_SECONDS)
            if time.monotonic() > deadline:
                break
            self._stop.wait(RETRY_SECONDS)
        raise Unanswered("the daemon did not answer")


def safe_name(name: str) -> str:
    """A name that any file system takes, and that needs no quoting. A long one keeps its end, for the extension."""
    plain = re.sub(r"[^\w.-]+", "_", name).strip("._") or "file"
    return plain.encode()[-100:].decode(errors="ignore")
