"""Finding and reading the workflow that a command is about."""

import os
from pathlib import Path

import click

from lorenz.model.settings import Overrides, Workflow
from lorenz.workflow.errors import WorkflowError
from lorenz.workflow.lookup import find_workflow


def locate(argument: str | None, option: str | None = None) -> Path:
    if argument and option:
        raise click.UsageError("Name the workflow once: as an argument, or with --workflow.")
    return find_workflow(argument or option)


def overrides_from(
    port: int | None, logs_root: str | None, flags: tuple[str, ...], features: tuple[str, ...]
) -> Overrides:
    logs_root = os.path.abspath(os.path.expanduser(logs_root)) if logs_root else None
    return Overrides(port=port, logs_root=logs_root, flags=flags, features=features)


def load(path: Path, overrides: Overrides, *, resolve_secrets: bool = True) -> Workflow:
    """All that the daemon needs in order to start."""
    from lorenz.workflow.load import load_workflow  # Slow to import, and `lorenz status` can do without.

    try:
        return load_workflow(path, overrides, resolve_secrets=resolve_secrets)
    except WorkflowError as error:
        raise click.ClickException(str(error)) from None


def peek(path: Path) -> Workflow:
    """The settings alone. No secret is resolved, so no password manager is woken."""
    from lorenz.workflow.load import parse_workflow

    try:
        return parse_workflow(path, Overrides(), resolve_secrets=False)
    except WorkflowError as error:
        raise click.ClickException(str(error)) from None
