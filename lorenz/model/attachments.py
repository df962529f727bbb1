"""How an issue's files travel: from the Tracker through Web to a Session, a chunk at a time.

A Session calls these methods at `/mcp` with its run's token, so they reach it on a worker agent too.
"""

from msgspec import Struct

from actors.wire import Message
from lorenz.model.settings import TrackerSettings

LIST_METHOD, READ_METHOD = "lorenz/attachments/list", "lorenz/attachments/read"
MAX_FILES = 30
MAX_FILE_BYTES = 25 << 20
MAX_TOTAL_BYTES = 100 << 20  # For a run.
CHUNK_BYTES = 256 << 10  # A worker agent's beats wait behind each.


class ListAttachments(Message, frozen=True):
    """-> AttachmentsListed. Asks the Tracker which files an issue has."""

    id: str
    tracker: TrackerSettings
    issue_id: str


class ListedAttachment(Struct, frozen=True):
    """One of an issue's files."""

    key: str  # A digest of the issue's id and the file's.
    name: str
    size: int | None = None
    link: str | None = None


class AttachmentsListed(Message, frozen=True):
    """An issue's files, or why they could not be listed."""

    files: tuple[ListedAttachment, ...] = ()
    error: str | None = None


class ReadAttachment(Message, frozen=True):
    """-> AttachmentChunk. Asks the Tracker for a file's bytes from `offset` on."""

    id: str
    tracker: TrackerSettings
    issue_id: str
    key: str
    offset: int


class AttachmentChunk(Message, frozen=True):
    """A piece of a file, or why it could not be read."""

    data: bytes = b""
    is_last: bool = True
    error: str | None = None
