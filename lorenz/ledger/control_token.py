"""The token that lets its holder steer a project's daemon and read its transcripts. It lasts until it is rotated."""

import fcntl
import os
import re
import secrets
from contextlib import suppress
from pathlib import Path

from lorenz.ledger.files import write_private
from lorenz.model.console import say

_WELL_FORMED = re.compile(rb"[0-9a-f]{64}")


def token_file(state: Path) -> Path:
    return state / "control-token"


def ensure_token(state: Path, *, rotate: bool = False, first: str | None = None) -> str:
    """The token in a project's state folder. Where there is none, it becomes `first` or a new one. Raises OSError."""
    folder = os.open(state, os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)  # A daemon and a command may both find none.
        if not rotate and (kept := _read(state)):
            return kept
        token = first or secrets.token_hex(32)
        write_private(token_file(state), f"{token}\n".encode())
        return token
    finally:
        os.close(folder)


class ControlToken:
    """A daemon's view of the token. It reads the file at each use, so a rotation holds from the next request on."""

    def __init__(self, state: Path, token: str) -> None:
        self._state = state
        self._token = token
        self._seen = {token}
        self._has_warned = False

    def current(self) -> str:
        """If the file is gone, the last one: its owner must still be able to stop the daemon."""
        try:
            self._token = _read(self._state) or self._token
        except OSError as error:
            # It may have been rotated, as under `sudo`, so no token is accepted until it can be read.
            if not self._has_warned:
                say(f"warning: the control token can't be read: {error}. Mend that, or run `lorenz token --rotate`")
            self._has_warned = True
            return secrets.token_hex(32)
        self._has_warned = False
        self._seen.add(self._token)
        return self._token

    def to_mask(self) -> tuple[str, ...]:
        """The current one, and those that it replaced."""
        self.current()
        return tuple(self._seen)


def _read(state: Path) -> str | None:
    """None if the file is missing or damaged. Raises OSError."""
    with suppress(FileNotFoundError):
        if _WELL_FORMED.fullmatch(content := token_file(state).read_bytes().strip()):
            return content.decode()
    return None
