"""The daemon's side of a HomeLink: each request of a checkout, done on the home repository."""

import threading
from pathlib import Path

from lorenz.hosts.workspace import WorkspaceError
from lorenz.model.workspaces import CheckoutSpec


def serve(
    spec: CheckoutSpec, request: bytes, upload: Path | None, download: Path, cancel: threading.Event | None = None
) -> bytes:
    """The request may come from a worker. It can be about this spec's issue alone. Raises WorkspaceError."""
    raise WorkspaceError("the home repository does not know this request")


class DirectLink:
    """The HomeLink of a job on the daemon's machine."""

    def __init__(self, spec: CheckoutSpec) -> None:
        self._spec = spec

    def exchange(self, request: bytes, upload: Path | None, download: Path, cancel: threading.Event | None) -> bytes:
        return serve(self._spec, request, upload, download, cancel)
