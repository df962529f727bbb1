"""The ways in which a request fails. One that is not caught becomes the error of the poll, tool or forge call."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from lorenz.sdk import ForgeError, ToolError, TrackerError

log = logging.getLogger(__name__)


class ServiceError(TrackerError, ForgeError):
    """For code that serves both a tracker and a forge."""


class RemoteError(ServiceError):
    """`status` is None if no reply came. `body` is the reply's text, with the credential taken out."""

    def __init__(self, message: str, status: int | None = None, body: str = "") -> None:
        super().__init__(message)
        self.status, self.body = status, body


class RateLimited(RemoteError):
    """The request had no effect. `status` is None if Lorenz held it back."""


class Unavailable(RemoteError):
    """A download met a fault that may have passed in a moment."""


class OutcomeUnknown(RemoteError):
    """A write was sent, and may or may not have taken effect. It was not repeated."""


def outcome_unknown(what: str, status: int | None = None, body: str = "") -> OutcomeUnknown:
    fix = "It may or may not have taken effect. Read the issue or pull request before you repeat it."
    return OutcomeUnknown(f"outcome unknown: {what}. {fix}", status, body)


@contextmanager
def acknowledgement() -> Iterator[None]:
    """Use it around the reading of a write's reply. A plain failure there would invite the agent to write again."""
    try:
        yield
    except (TrackerError, LookupError, TypeError) as error:
        raise outcome_unknown(f"the reply can't be read ({error})") from None


@contextmanager
def after_creation(identifier: str) -> Iterator[None]:
    """Use it around the steps that follow the making of an issue.

    A plain failure would invite the agent to make another.
    """
    try:
        yield
    except (ToolError, TrackerError) as error:
        log.warning("%s was created, but then: %s", identifier, error)
        details = error.details if isinstance(error, ToolError) else {}
        raise ToolError(f"{identifier} was created, so don't create it again. Then: {error}", **details) from None


@contextmanager
def best_effort(what: str) -> Iterator[None]:
    try:
        yield
    except (TrackerError, ToolError) as error:
        log.warning("%s failed: %s", what, error)


def excerpt(text: str, length: int = 500) -> str:
    return text if len(text) <= length else text[:length] + "...<truncated>"
