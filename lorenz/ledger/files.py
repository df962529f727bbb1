"""Small files of the state folder."""

import os
from pathlib import Path


def write_private(path: Path, content: bytes) -> None:
    """All or nothing, and on the disk when this returns. The caller is the file's only writer."""
    draft = path.with_name(f"{path.name}.tmp")
    with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)
