"""`pool.json` in the workflow's state folder."""

import hashlib
import socket
from pathlib import Path

import msgspec
from msgspec import Struct

from lorenz.ledger.files import write_private
from lorenz.pool.state import Saved


class _File(Struct):
    """The content of `pool.json`."""

    owner: str
    saved: Saved


class Store:
    """Reads and writes what the pool keeps across restarts. `owner` is the label on this pool's machines."""

    def __init__(self, state: Path) -> None:
        self.path = state / "pool.json"
        # Derived, so that machines are found even if the file is lost; stored, so that a new host name loses none.
        self.owner = hashlib.sha256(f"{socket.gethostname()} {state}".encode(errors="replace")).hexdigest()[:12]
        self.saved = Saved()
        self.error: str | None = None
        try:
            file = msgspec.json.decode(self.path.read_bytes(), type=_File)
            self.owner, self.saved = file.owner, file.saved
        except FileNotFoundError:
            pass
        except (OSError, ValueError) as error:
            self.error = f"{self.path}: {error}. Workers are adopted by their labels, and spend is counted from 0."

    def write(self, saved: Saved) -> None:
        write_private(self.path, msgspec.json.encode(_File(self.owner, saved)))
