"""How a checkout reaches the home repository, which may be on another machine than its Session."""

import threading
from pathlib import Path
from typing import Protocol


class HomeLink(Protocol):
    """A job's channel to the home repository. It is bound to one CheckoutSpec, and so to one issue."""

    def exchange(self, request: bytes, upload: Path | None, download: Path, cancel: threading.Event | None) -> bytes:
        """Carry a request and a file there, and bring the answer back. `download` is made if a file comes with it.

        Any request may be repeated. Raises UnreachableError while the daemon is away, and else WorkspaceError.
        """
