"""`lorenz why`."""

from lorenz.cli.client import issue_route
from lorenz.cli.styled import daemon_why_lines, echo_lines, issue_why_lines
from lorenz.cli.target import Target, issue_argument, operator_command
from lorenz.cli.text import echo_json


@operator_command
@issue_argument(required=False)
def why(target: Target, as_json: bool, issue: str | None) -> None:
    """Show each gate that ISSUE must pass, and its recent decisions. With no issue, say why nothing is running."""
    reply = target.connect().get(issue_route(issue, "why") if issue else "/api/v1/why")
    if as_json:
        echo_json(reply)
    else:
        echo_lines(issue_why_lines(reply) if issue else daemon_why_lines(reply))
