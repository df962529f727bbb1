"""A workflow's text as the ledger keeps it. A secret that is written out in it is replaced by its hash."""

import hashlib
import re
from collections.abc import Iterable

from lorenz.model.settings import Workflow
from lorenz.workflow import credentials
from lorenz.workflow.known_secrets import spellings

_MASK = re.compile(r"<secret [0-9a-f]{64}>")
_PIECES = (  # What a secret may be in a file that does not parse: a word, a line, a value, or a text in quotes.
    re.compile(r"""[^\s"',{}\[\]]+"""),
    re.compile(r"\S(?:.*\S)?"),
    re.compile(r"""[:=] *["']?(.*[^\s"'])"""),
    re.compile(r'''"((?:[^"\\\n]|\\.)*+)"'''),
    re.compile(r"'((?:[^'\n]|'')*+)'"),
)


def masked(workflow: Workflow) -> str:
    written = _as_written([*workflow.secrets, *credentials.in_text(workflow.source)])  # In comments too.
    literal = sorted((secret for secret in written if secret in workflow.source), key=len, reverse=True)
    if not literal:
        return workflow.source
    return re.sub("|".join(map(re.escape, literal)), lambda found: _mask(found[0]), workflow.source)


def unmasked(source: str, secrets: Iterable[str], file_text: str) -> str | None:
    """Refilled from what is still known, or stands in the file now. None if a secret is in neither."""
    if not _MASK.search(source):
        return source
    pieces = (piece for pattern in _PIECES for piece in pattern.findall(file_text))
    known = {_mask(text): text for text in (*_as_written([*secrets, *credentials.in_text(file_text)]), *pieces)}
    try:
        return _MASK.sub(lambda found: known[found[0]], source)
    except KeyError:
        return None


def _as_written(secrets: list[str]) -> set[str]:
    """YAML escapes as JSON does, or doubles a single quote."""
    return {each for secret in secrets for each in (secret, secret.replace("'", "''"), *spellings(secret))}


def _mask(secret: str) -> str:
    return f"<secret {hashlib.sha256(secret.encode(errors='replace')).hexdigest()}>"
