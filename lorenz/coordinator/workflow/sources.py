"""A workflow's text as the ledger keeps it: a secret that is written out in full gives way to its hash."""

import hashlib
import re
from collections.abc import Iterable

from lorenz.model.settings import Workflow

_MASK = re.compile(r"<secret [0-9a-f]{64}>")
_WORD = re.compile(r"""[^\s"',{}\[\]]+""")


def masked(workflow: Workflow) -> str:
    literal = sorted((secret for secret in workflow.secrets if secret in workflow.source), key=len, reverse=True)
    if not literal:
        return workflow.source
    return re.sub("|".join(map(re.escape, literal)), lambda found: _mask(found[0]), workflow.source)


def unmasked(source: str, secrets: Iterable[str], file_text: str) -> str | None:
    """Refilled from what is still known, or stands in the file now. None if a secret is in neither."""
    known = {_mask(text): text for text in (*secrets, *_WORD.findall(file_text))} if _MASK.search(source) else {}
    try:
        return _MASK.sub(lambda found: known[found[0]], source)
    except KeyError:
        return None


def _mask(secret: str) -> str:
    return f"<secret {hashlib.sha256(secret.encode()).hexdigest()}>"
