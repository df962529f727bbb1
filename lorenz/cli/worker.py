"""`lorenz worker`: a worker agent, in the foreground."""

import os
from pathlib import Path

import click

from lorenz.cli import importing
from lorenz.cli.options import number_option
from lorenz.ledger.invites import InviteError, JoinToken, read_token
from lorenz.model.worker_agents import TOKEN_VARIABLE

MAX_TOKEN_BYTES = 4096
WHERE = f"Put the token from `lorenz workers invite NAME` in ${TOKEN_VARIABLE}, or in a file that --token-file names."


@click.command(context_settings={"allow_extra_args": True})
@number_option("--slots", "How many runs it takes at once: 1 by default.", least=1, most=1000)
@click.option("--token-file", metavar="PATH", help=f"Read the join token here, in place of ${TOKEN_VARIABLE}.")
@click.option("--keep-runs", is_flag=True, help="On Ctrl-C or SIGTERM leave the runs going, for the next start.")
@click.pass_context
def worker(context: click.Context, slots: int | None, token_file: str | None, keep_runs: bool) -> int:
    """Run agents on this machine, for the daemon that made the join token. It dials out, and opens no port."""
    if context.args:  # Not quoted, as it is likely the token.
        raise click.ClickException(f"`lorenz worker` takes no argument, which every user could see. {WHERE}")
    token = _token(token_file)
    with importing.without_collection():  # These are slow to import, and `--help` can do without.
        importing.load_jobs_first()
        from lorenz.daemon import StartupError
        from lorenz.daemon.worker import run_worker

    try:
        return run_worker(token, slots or 1, keep_runs)
    except StartupError as error:
        raise click.ClickException(str(error)) from None


def _token(token_file: str | None) -> JoinToken:
    text = os.environ.pop(TOKEN_VARIABLE, "")  # So that no hook or agent inherits it.
    if token_file:
        with Path(token_file).expanduser().open(encoding="utf-8-sig", errors="replace") as file:
            text = file.read(MAX_TOKEN_BYTES)
    elif not text.strip():
        raise click.ClickException(f"join_token_missing: {WHERE}")
    try:
        return read_token(text)
    except InviteError as error:
        raise click.ClickException(f"join_token_invalid: {token_file or f'${TOKEN_VARIABLE}'}: {error}.") from None
