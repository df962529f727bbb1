"""Finds the workflow's file."""

import os
from pathlib import Path


def find_workflow(argument: str | None) -> Path:
    """The argument, else `$LORENZ_WORKFLOW`, else `WORKFLOW.md` here. It need not exist."""
    return Path(os.path.abspath(argument or os.environ.get("LORENZ_WORKFLOW") or "WORKFLOW.md"))
