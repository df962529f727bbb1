"""`lorenz restore`."""

import click

from lorenz.cli.target import Target, issue_argument, operator_command
from lorenz.cli.text import echo_json, harmless


@operator_command
@issue_argument()
def restore(target: Target, as_json: bool, issue: str) -> None:
    """Bring back the workspace that was removed when ISSUE was finished, and print its path."""
    reply = target.source().restore(issue)
    if as_json:
        echo_json(reply)
        return
    for each in reply["workspaces"]:
        click.echo(harmless(f"{each['host']}:{each['path']}" if each["host"] else each["path"]))
    for error in reply["errors"]:
        click.echo(harmless(error), err=True)
