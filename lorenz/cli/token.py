"""`lorenz token`."""

import os
import time
from pathlib import Path

import click

from lorenz.cli.options import json_option, workflow_argument, workflow_option
from lorenz.cli.text import echo_json
from lorenz.cli.workflows import locate
from lorenz.ledger.control_token import ensure_token
from lorenz.ledger.registration import register
from lorenz.model.lock import find_lock

LOCK_SECONDS = 10


@click.command()
@workflow_argument
@workflow_option
@click.option("--rotate", is_flag=True, help="Replace it first. A running daemon refuses the old one at once.")
@json_option
def token(workflow_path: str | None, workflow: str | None, rotate: bool, as_json: bool) -> None:
    """Print the control token of WORKFLOW's project. It lasts across restarts, and needs no running daemon."""
    path = locate(workflow_path, workflow)
    if (lock := find_lock(path)) is None:
        current = ensure_token(_state_folder(path), rotate=rotate)
    elif rotate:
        current = ensure_token(Path(lock.lock_path).parent, rotate=True)
        _wait_for_lock(path, current)
    else:
        current = lock.control_token
    if as_json:
        echo_json({"token": current})
    else:
        click.echo(current)


def _state_folder(workflow: Path) -> Path:
    if not workflow.is_file():
        raise click.ClickException(f"missing_workflow_file: there is no {workflow}. Name yours with --workflow.")
    return register(workflow.resolve(), os.path.abspath(workflow)).state


def _wait_for_lock(workflow: Path, new_token: str) -> None:
    """Other commands take the token from the lock file, which only the daemon writes."""
    deadline = time.monotonic() + LOCK_SECONDS
    while (lock := find_lock(workflow)) and lock.control_token != new_token:
        if time.monotonic() > deadline:
            raise click.ClickException(
                f"token_not_taken: the new token is saved, but the daemon (pid {lock.pid}) has not put it in "
                f"{lock.lock_path} within {LOCK_SECONDS} s, so the old one may still work. Restart the daemon."
            )
        time.sleep(0.05)
