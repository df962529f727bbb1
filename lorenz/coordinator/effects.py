"""What a step asks the actor to do."""

from msgspec import Struct

from actors.wire import Message
from lorenz.model.conversation import Entry
from lorenz.model.runs import Event, RunRecord


class Send(Struct, frozen=True):
    to: str
    message: Message


class SendOnceRecorded(Send, frozen=True):
    """Dropped unless the step is on disk. A later step sends it again."""


class Reply(Struct, frozen=True):
    """To whoever sent the event."""

    message: Message


class Log(Struct, frozen=True):
    event: Event
    to_file: bool = True


class Record(Struct, frozen=True):
    run: RunRecord


class AddEntry(Struct, frozen=True):
    entry: Entry


Effect = Send | Reply | Log | Record | AddEntry
