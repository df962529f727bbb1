"""The failures of git work, and how an answer quotes them."""

from lorenz.git.errors import MAX_COMPLAINT_CHARACTERS
from lorenz.hosts.workspace import WorkspaceError

GIT_ERRORS = (WorkspaceError, OSError)


def printable(text: object) -> str:
    """The text as bounded, valid UTF-8, which a file's name need not be."""
    return str(text).encode(errors="replace").decode()[:MAX_COMPLAINT_CHARACTERS]
