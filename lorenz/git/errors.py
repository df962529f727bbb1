"""How git work fails."""

from lorenz.hosts.workspace import WorkspaceError

MAX_COMPLAINT_CHARACTERS = 1500


class NeedsPerson(WorkspaceError):
    """No retry can help. The issue is parked with this text, which names the fix."""


class GitError(WorkspaceError):
    """A command failed. The text is what it printed."""

    def __init__(self, complaint: str) -> None:
        super().__init__(" ".join(complaint.split()))


class GitKilled(GitError):
    """A signal ended git, so it gave no answer and had no chance to clean up."""
