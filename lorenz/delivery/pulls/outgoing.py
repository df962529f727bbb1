"""Making an agent's text fit to go to a forge."""

from lorenz.model.keywords import closing_nothing
from lorenz.workflow.redaction import Redactor

MAX_TEXT = 30_000  # Characters, which every forge takes.


def outgoing(redactor: Redactor, text: str) -> str:
    text = redactor.code(text)
    return closing_nothing(text if len(text) <= MAX_TEXT else f"{text[:MAX_TEXT]}…")
