"""`lorenz trace`."""

import asyncio
import socket
import sys
from contextlib import suppress
from pathlib import Path

import click

from lorenz.cli.open import launch_browser
from lorenz.cli.options import json_option, port_option
from lorenz.cli.text import echo_json
from lorenz.ledger.traces.pages import first_names
from lorenz.web.viewer import view


@click.command()
@click.argument("file", type=click.Path(exists=True, path_type=Path))
@port_option("By default, a free one.")
@click.option("--no-open", is_flag=True, help="Only print the address.")
@json_option
def trace(file: Path, port: int | None, no_open: bool, as_json: bool) -> None:
    """Show a trace.jsonl, or the one in a folder, as the dashboard does. It follows the file until Ctrl-C."""
    path = (file / "trace.jsonl" if file.is_dir() else file).absolute()
    if not path.is_file():
        raise click.ClickException(f"{path} is not a file. Name a trace.jsonl; save a pipe's output first.")
    if (names := first_names(path)) is None and path.stat().st_size:
        raise click.ClickException(
            f"{path} is not a trace: none of its first lines is a JSON object with an issueId. "
            "Traces are UTF-8 and not compressed, at <server.trace_dir>/<issue id>/trace.jsonl."
        )
    try:
        listener = socket.create_server(("127.0.0.1", port or 0))
    except OSError as error:
        raise click.ClickException(f"Can't listen on port {port}: {error.strerror}. Choose another --port.") from None
    address = f"http://127.0.0.1:{listener.getsockname()[1]}/"

    def announce() -> None:
        if as_json:
            echo_json({"file": str(path), "url": address})
            return
        click.echo(f"Showing {path} at {address}\nCtrl-C ends it.")
        if not no_open and sys.stdout.isatty():
            launch_browser(address, patience_seconds=0)

    with listener, suppress(KeyboardInterrupt):
        asyncio.run(view(listener, path, names[1] if names else path.name, announce))
