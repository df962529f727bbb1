"""A search may show an issue as it was before Lorenz moved it, which would pass for a person's send-back."""

import time
from typing import Any

from lorenz.model.json_values import first_text
from lorenz.remote.recent import Recent

LAG_SECONDS = 60  # Jira's index, and each node's copy of it, mostly catches up within a few.
RECALLED_MOVES = 1000


class RecentMoves:
    """Safe from any thread."""

    def __init__(self) -> None:
        self._indexed_at = Recent[float](RECALLED_MOVES)

    def add(self, name: str) -> None:
        """Call it before the move, whose reply may be lost."""
        self._indexed_at.keep(name.upper(), time.monotonic() + LAG_SECONDS)

    def has(self, record: Any) -> bool:
        """Whether the index may not have its issue's move yet."""
        names = (first_text(record, field) or "" for field in ("key", "id"))
        return any(time.monotonic() < (self._indexed_at.get(name.upper()) or 0) for name in names)
