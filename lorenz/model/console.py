"""The daemon's own terminal."""

import os
import sys
from contextlib import suppress


def say(text: str) -> None:
    """Print on stderr, which may be a closed terminal or a file on a full disk."""
    with suppress(OSError):
        os.write(sys.stderr.fileno(), f"{text}\n".encode())
