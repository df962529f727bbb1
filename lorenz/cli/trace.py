"""`lorenz trace`."""

import asyncio
import secrets
import socket
import sys
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path

import click

from lorenz.cli.client import dashboard_link
from lorenz.cli.open import launch_browser, redirect_file
from lorenz.cli.options import json_option, port_option
from lorenz.cli.text import echo_json
from lorenz.ledger.traces.pages import first_names
from lorenz.model.private_folders import lorenz_home, make_private_folder
from lorenz.web.viewer import view


@click.command()
@click.argument("file", type=click.Path(exists=True, path_type=Path))
@port_option("By default, a free one.")
@click.option("--no-open", is_flag=True, help="Only print the link.")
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
    token = secrets.token_hex(32)  # Agents reach loopback too.
    address = dashboard_link(f"http://127.0.0.1:{listener.getsockname()[1]}/", token)

    def announce() -> None:
        if as_json:
            echo_json({"file": str(path), "url": address})
            return
        click.echo(f"Showing {path} at {address}\nCtrl-C ends it.")
        if not no_open and sys.stdout.isatty():
            make_private_folder(private := lorenz_home() / "run")
            folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="trace-", dir=private))
            launch_browser(redirect_file(Path(folder), address).as_uri(), patience_seconds=0)

    with listener, ExitStack() as stack, suppress(KeyboardInterrupt):
        asyncio.run(view(listener, path, names[1] if names else path.name, token, announce))
