"""`lorenz top`."""

import os

import click

from lorenz.cli.target import Target, operator_command
from lorenz.cli.terminal import STDERR, STDIN, STOP_REQUESTED
from lorenz.cli.text import echo_json


@operator_command
@click.option("--own-daemon", is_flag=True, hidden=True)  # The daemon started this view, and `q` may stop it.
def top(target: Target, as_json: bool, own_daemon: bool) -> None:
    """Watch and steer the running daemon. `q` leaves it running. With --json, print its state once."""
    client = target.connect()
    if as_json:
        echo_json(client.get("/api/v1/state"))
        return
    if not (os.isatty(STDIN) and os.isatty(STDERR)):  # Textual draws on stderr.
        raise click.ClickException("`lorenz top` needs a terminal. For a script, add --json, or use `lorenz logs -f`.")
    from lorenz.cli.top.app import TopApp  # Slow to import, and completion comes through this module too.

    app = TopApp(target.connect, own_daemon)
    has_quit = app.run_until_signal()
    raise click.exceptions.Exit(STOP_REQUESTED if has_quit and own_daemon else app.return_code or 0)
