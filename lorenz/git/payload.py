"""A request or an answer and its file, as one stream of bytes that crosses a network in chunks."""

from pathlib import Path

from lorenz.model.home_exchange import PayloadSize


class OutgoingPayload:
    """Gives any chunk on request, so that a lost one can be sent again."""

    def __init__(self, text: bytes, file: Path | None) -> None:
        self.size = PayloadSize(len(text), file.stat().st_size if file else None)
        self._text, self._file = text, file

    def read(self, offset: int, limit: int) -> bytes:
        chunk = self._text[offset : offset + limit]
        wanted = min(limit, self.size.total - offset)
        if self._file and len(chunk) < wanted:
            with self._file.open("rb") as file:
                file.seek(offset + len(chunk) - self.size.text)
                chunk += file.read(wanted - len(chunk))
            if len(chunk) < wanted:
                raise OSError(f"{self._file} shrank while it was being sent")
        return chunk


class IncomingPayload:
    """Puts the chunks together again."""

    def __init__(self, size: PayloadSize, file: Path) -> None:
        """`file` is made only if the payload has one."""
        self.size, self.received = size, 0
        self.file = None if size.file is None else file
        self._text = bytearray()
        file.unlink(missing_ok=True)
        if self.file:
            self.file.touch(0o600)

    @property
    def text(self) -> bytes:
        return bytes(self._text)

    @property
    def is_complete(self) -> bool:
        return self.received == self.size.total

    def append(self, chunk: bytes) -> None:
        chunk = chunk[: self.size.total - self.received]
        text_bytes = self.size.text - len(self._text)
        self._text += chunk[:text_bytes]
        if self.file and len(chunk) > text_bytes:
            with self.file.open("ab") as file:
                file.write(chunk[text_bytes:])
        self.received += len(chunk)
