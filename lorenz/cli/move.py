"""`lorenz move`: a person's change of an issue's state, through the daemon or straight to the tracker."""

from contextlib import suppress
from pathlib import Path

import click

from lorenz.cli.client import ApiError, NotRunning, issue_route
from lorenz.cli.target import Target, issue_argument, operator_command
from lorenz.cli.text import echo_json, harmless
from lorenz.cli.workflows import load, locate
from lorenz.model.json_values import Json
from lorenz.model.settings import Overrides


@operator_command
@issue_argument()
@click.argument("state", nargs=-1, required=True, metavar="STATE")
def move(target: Target, as_json: bool, issue: str, state: tuple[str, ...]) -> None:
    """Move ISSUE to STATE in the tracker. No daemon is needed."""
    try:
        status = " ".join(state).encode().decode()
    except UnicodeError:
        raise click.ClickException("The state is not UTF-8 text.") from None
    try:
        reply = target.connect().post(issue_route(issue, "move"), {"status": status})
    except NotRunning:
        reply = _move_without_daemon(locate(click.get_current_context().params["workflow"]), issue, status)
    if as_json:
        echo_json(reply)
    else:
        click.echo(harmless(reply["message"]))


def _move_without_daemon(path: Path, name: str, status: str) -> Json:
    """It replies and fails as the route does."""
    # These are slow to import, and needless while a daemon answers.
    from lorenz.sdk import TrackerError
    from lorenz.tracker.connection import Connection, describe
    from lorenz.web.views.moves import moved_view
    from lorenz.workflow.redaction import Redactor

    workflow = load(path, Overrides())
    if workflow.tracker.provider == "memory":
        raise ApiError("refused", "The memory tracker keeps a move only in a running daemon. Start one with `lorenz`.")
    connection, redact = Connection(workflow.tracker), Redactor(workflow.secrets).text
    try:
        listing = connection.fetch([name])
    except Exception as error:  # A provider may be anyone's code.
        message = f"The tracker could not be asked for {name}: {describe(error)}"
        raise ApiError("tracker_unavailable", redact(message)) from None
    if faults := listing.unreadable.values():
        raise ApiError("issue_malformed", redact(f"{name} can't be read: {'; '.join(faults)}"))
    if not listing.issues:
        raise ApiError("issue_not_found", f"The tracker has no issue {name} for this workflow.")
    before, after = listing.issues[0], None
    try:
        connection.move(before.id, status)
    except Exception as error:
        raise ApiError("refused", redact(describe(error))) from None
    with suppress(TrackerError):  # The move has been made, so a failed read must not look like its failure.
        after = next(iter(connection.fetch([before.id]).issues), None)
    return moved_view(before, after, status, workflow.tracker)
