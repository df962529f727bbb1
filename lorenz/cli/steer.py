"""The commands that act on issues and on dispatch."""

import sys

import click

from lorenz.cli.client import ApiError, issue_route
from lorenz.cli.options import number_option
from lorenz.cli.styled import approval_lines, echo_lines
from lorenz.cli.target import Target, issue_argument, operator_command
from lorenz.cli.text import echo_json, harmless
from lorenz.model.json_values import Json
from lorenz.model.routing import MAX_ENSEMBLE

request_option = click.option("--request", metavar="ID", help="Which request, if several wait.")
slot_option = number_option("--slot", "Only this slot of an ensemble.", most=MAX_ENSEMBLE - 1)


@operator_command
@issue_argument()
@click.argument("text", nargs=-1, required=True, metavar="TEXT")
@slot_option
def say(target: Target, as_json: bool, issue: str, text: tuple[str, ...], slot: int | None) -> None:
    """Send TEXT to ISSUE's agent; `-` reads it from stdin.

    It arrives once: mid-turn if the agent can be steered, else as its next turn, or with the issue's next run.
    """
    _post(target, as_json, issue_route(issue, "say"), {"text": _message(text), "slot": slot})


@operator_command
@issue_argument()
@click.argument("text", nargs=-1, required=True, metavar="TEXT")
@slot_option
def rework(target: Target, as_json: bool, issue: str, text: tuple[str, ...], slot: int | None) -> None:
    """Send ISSUE's work back to its agent with TEXT; `-` reads that from stdin.

    It becomes a comment on the issue, and the next turn of the same conversation.
    """
    _post(target, as_json, issue_route(issue, "rework"), {"text": _message(text), "slot": slot})


@operator_command
@issue_argument()
def cancel(target: Target, as_json: bool, issue: str) -> None:
    """Stop ISSUE's runs and park it, until `lorenz retry` or a change of its state."""
    _post(target, as_json, issue_route(issue, "cancel"))


@operator_command
@issue_argument()
def retry(target: Target, as_json: bool, issue: str) -> None:
    """Unpark ISSUE, and skip its backoff."""
    _post(target, as_json, issue_route(issue, "retry"))


@operator_command
@issue_argument()
@request_option
@click.option("-y", "--yes", is_flag=True, help="On a terminal, don't ask first.")
def approve(target: Target, as_json: bool, issue: str, request: str | None, yes: bool) -> None:
    """Show the whole command that ISSUE's agent asks to run, and grant it. On a terminal it asks first."""
    waiting = target.connect().get(issue_route(issue, "approvals"))["approvals"]
    if not (asked := next((each for each in waiting if request in (None, each["id"])), None)):
        raise ApiError("refused", f"{issue} has no {'such ' if request else ''}request that waits for approval.")
    if not as_json:
        echo_lines(approval_lines(asked))
        asks_first = not yes and sys.stdin.isatty() and sys.stdout.isatty()
        if asks_first and not click.confirm("Approve it?"):
            raise click.ClickException(f"It still waits. `lorenz deny {issue}` refuses it.")
    # By id, since another may have taken its place.
    _post(target, as_json, issue_route(issue, "approve"), {"request": asked["id"]})


@operator_command
@issue_argument()
@request_option
def deny(target: Target, as_json: bool, issue: str, request: str | None) -> None:
    """Refuse the permission that ISSUE's agent waits for."""
    _post(target, as_json, issue_route(issue, "deny"), {"request": request})


@operator_command
def pause(target: Target, as_json: bool) -> None:
    """Start no new runs until `lorenz resume`. Live runs go on."""
    _post(target, as_json, "/api/v1/pause")


@operator_command
def resume(target: Target, as_json: bool) -> None:
    """Start new runs again."""
    _post(target, as_json, "/api/v1/resume")


def _message(words: tuple[str, ...]) -> str:
    try:
        return sys.stdin.buffer.read().decode("utf-8-sig") if words == ("-",) else " ".join(words).encode().decode()
    except UnicodeError:
        raise click.ClickException("The message is not UTF-8 text.") from None


def _post(target: Target, as_json: bool, route: str, body: Json | None = None) -> None:
    reply = target.connect().post(route, body)
    if as_json:
        echo_json(reply)
    else:
        click.echo(harmless(reply["message"]))
