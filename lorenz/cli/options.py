"""Options that several commands share."""

import re
from collections.abc import Callable
from typing import Any, TypeVar

import click

F = TypeVar("F", bound=Callable[..., Any])


def number_option(name: str, help: str, *, least: int = 0, most: int | None = None) -> Callable[[F], F]:
    def convert(_context: click.Context, _parameter: click.Parameter, text: str | None) -> int | None:
        if text is None:
            return None
        if not re.fullmatch(r"\s*[0-9]{1,18}\s*", text) or int(text) < least:
            raise click.ClickException(f"{name} must be a {'positive' if least else 'non-negative'} integer")
        if most is not None and int(text) > most:
            raise click.ClickException(f"{name} must be at most {most}")
        return int(text)

    return click.option(name, metavar="N", callback=convert, help=help)


def port_option(help: str) -> Callable[[F], F]:
    return number_option("--port", help, most=65535)


workflow_argument = click.argument("workflow_path", required=False, metavar="[WORKFLOW]")
workflow_option = click.option("--workflow", metavar="PATH", help="The workflow file, if not ./WORKFLOW.md.")
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def _stack(*options: Callable[[F], F]) -> Callable[[F], F]:
    def apply(command: F) -> F:
        for option in reversed(options):
            command = option(command)
        return command

    return apply


startup_options = _stack(
    click.option("--no-dashboard", is_flag=True, help="Serve no dashboard; the API moves to a Unix socket."),
    port_option("Override server.port; 0 picks a free one."),
    click.option("--logs-root", metavar="DIR", help="Log to DIR/log/lorenz.log."),
    click.option("--flag", "flags", metavar="NAME=VALUE", multiple=True, help="claim_store.path=FILE sets the ledger."),
    click.option("--feature", "features", multiple=True, hidden=True),  # Each is a row of workflow/retired.py.
)
address_options = _stack(
    workflow_option,
    click.option("--url", metavar="URL", help="The daemon's address, in place of the one in its lock file."),
    port_option("The daemon's port, in place of the one in its lock file."),
    click.option("--control-token", metavar="TOKEN", help="The daemon's token, if you can't read its lock file."),
    json_option,
)
control_options = _stack(workflow_argument, address_options)
