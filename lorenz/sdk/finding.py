"""What a tracker's or a forge's `check` tells the doctor."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Finding:
    """A line of `lorenz doctor --live`. `id` names what was tried, such as `credential`, `scope` or `states`."""

    id: str
    status: Literal["ok", "warning", "error"]
    message: str
