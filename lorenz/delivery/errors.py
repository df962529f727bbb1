"""The failures of git work, and how an answer quotes them."""

from lorenz.git.errors import MAX_COMPLAINT_CHARACTERS
from lorenz.hosts.workspace import WorkspaceError

GIT_ERRORS = (WorkspaceError, OSError)


def printable(text: object) -> str:
    """A file's name need not be UTF-8."""
    return str(text).encode(errors="replace").decode()[:MAX_COMPLAINT_CHARACTERS]
