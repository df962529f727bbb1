"""How a request fails. All are TrackerErrors, so an uncaught one is a poll error or a tool's error."""

from collections.abc import Iterator
from contextlib import contextmanager

from lorenz.sdk import TrackerError


class RemoteError(TrackerError):
    """`status` is None if no reply came. `body` is the reply's text, with the credential taken out."""

    def __init__(self, message: str, status: int | None = None, body: str = "") -> None:
        super().__init__(message)
        self.status, self.body = status, body


class RateLimited(RemoteError):
    """The request had no effect. `status` is None if Lorenz held it back."""


class OutcomeUnknown(RemoteError):
    """A write was sent, and may or may not have taken effect. It was not repeated."""


def outcome_unknown(what: str, status: int | None = None, body: str = "") -> OutcomeUnknown:
    fix = "It may or may not have taken effect. Read the issue before you repeat it."
    return OutcomeUnknown(f"outcome unknown: {what}. {fix}", status, body)


@contextmanager
def acknowledgement() -> Iterator[None]:
    """Around the reading of a write's reply. A plain failure here would invite the agent to write again."""
    try:
        yield
    except (TrackerError, LookupError, TypeError) as error:
        raise outcome_unknown(f"the reply can't be read ({error})") from None


def excerpt(text: str, length: int = 500) -> str:
    return text if len(text) <= length else text[:length] + "...<truncated>"
