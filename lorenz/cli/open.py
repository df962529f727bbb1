"""`lorenz open`."""

import html
import os
import tempfile
import threading
import webbrowser
from pathlib import Path

import click

from lorenz.cli.client import NotRunning, dashboard_link, discover
from lorenz.cli.options import workflow_argument, workflow_option
from lorenz.cli.workflows import locate
from lorenz.model.private_folders import make_private_folder
from lorenz.model.state_paths import StatePaths


@click.command()
@workflow_argument
@workflow_option
@click.option("--print", "print_link", is_flag=True, help="Print the link, which holds the control token.")
def open(workflow_path: str | None, workflow: str | None, print_link: bool) -> None:
    """Open the dashboard of the daemon that runs WORKFLOW, and hand the browser its control token."""
    path = locate(workflow_path, workflow)
    if (client := discover(path)) is None:
        raise NotRunning(path)
    if client.endpoint.kind != "http":
        raise click.ClickException("This daemon serves no dashboard. Start it without --no-dashboard.")
    address, link = (dashboard_link(client.endpoint.address, token) for token in (None, client.token))
    if print_link:
        click.echo(link)
    elif launch_browser(redirect_file(StatePaths(path.resolve()).state, link).as_uri()):
        click.echo(f"Opened {address}\nIf your browser could not read the file, use the link of `lorenz open --print`.")
    else:
        raise click.ClickException("No browser was found. Set BROWSER, or use the link of `lorenz open --print`.")


def launch_browser(address: str, patience_seconds: float = 3) -> bool:
    """A program named in BROWSER returns only when it is closed, so one that is still there has worked."""
    results: list[bool] = []
    thread = threading.Thread(target=lambda: results.append(webbrowser.open(address)), daemon=True)
    thread.start()
    thread.join(patience_seconds)
    return all(results)


def redirect_file(folder: Path, link: str) -> Path:
    """Anyone on this machine can read a browser's arguments, but only we can read this file."""
    make_private_folder(folder)
    target = html.escape(link)
    with tempfile.NamedTemporaryFile("w", dir=folder, delete=False) as file:
        file.write(
            f'<!doctype html><meta charset="utf-8"><title>Lorenz</title>'
            f'<meta http-equiv="refresh" content="0;url={target}"><a href="{target}">Open the dashboard</a>\n'
        )
    os.replace(file.name, folder / "open.html")
    return folder / "open.html"
