"""Options that several commands share."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

F = TypeVar("F", bound=Callable[..., Any])


class Count(click.ParamType[int]):
    name = "n"

    def __init__(self, least: int = 0, most: int | None = None) -> None:
        self.least, self.most = least, most

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        option, text = param.opts[0] if param else "the value", str(value).strip()
        if not (text.isascii() and text.isdigit() and len(text) < 19 and int(text) >= self.least):
            raise click.ClickException(f"{option} must be a {'positive' if self.least else 'non-negative'} integer")
        if self.most is not None and int(text) > self.most:
            raise click.ClickException(f"{option} must be at most {self.most}")
        return int(text)


PORT = Count(most=65535)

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
    click.option("--port", type=PORT, help="Override server.port; 0 picks a free one."),
    click.option("--logs-root", metavar="DIR", help="Log to DIR/log/lorenz.log."),
    click.option("--flag", "flags", metavar="NAME=VALUE", multiple=True, help="Set a flag. Repeatable."),
    click.option("--feature", "features", metavar="NAME[=BOOL]", multiple=True, help="Set a feature. Repeatable."),
)
address_options = _stack(
    workflow_argument,
    workflow_option,
    click.option("--url", metavar="URL", help="The daemon's address, in place of the one in its lock file."),
    click.option("--port", type=PORT, help="The daemon's port, in place of the one in its lock file."),
    click.option("--control-token", metavar="TOKEN", help="The token, for a daemon whose lock file is not at hand."),
    json_option,
)
