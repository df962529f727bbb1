"""What a step asks the actor to do."""

from msgspec import Struct

from actors.wire import Message
from lorenz.model.conversation import Entry
from lorenz.model.runs import Event, RunRecord


class Send(Struct, frozen=True):
    """Send a message to another process."""

    to: str
    message: Message


class SendOnceRecorded(Send, frozen=True):
    """Send it only if the step was written to the ledger. Otherwise a later step sends it."""


class Reply(Struct, frozen=True):
    """Answer whoever sent the event."""

    message: Message


class Log(Struct, frozen=True):
    """Add an event to the ledger, and usually to the log file."""

    event: Event
    to_file: bool = True


class Record(Struct, frozen=True):
    """Add a finished run to the history."""

    run: RunRecord


class AddEntry(Struct, frozen=True):
    """Add to what the dashboard shows as an issue's conversation."""

    entry: Entry


Effect = Send | Reply | Log | Record | AddEntry
