"""One line of the report."""

import re
from typing import Literal, NamedTuple

Status = Literal["ok", "warning", "error"]
SEVERITY: tuple[Status, ...] = ("ok", "warning", "error")


class Check(NamedTuple):
    """The result of one check."""

    status: Status
    id: str
    message: str


def check_id(*parts: str) -> str:
    return re.sub(r"\W+", "_", "_".join(filter(None, parts)))
