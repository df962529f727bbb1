"""What the operator's commands share: the daemon that they are about, their options and their failures."""

import functools
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from lorenz.cli.client import Client, NotRunning, connect
from lorenz.cli.options import F, address_options
from lorenz.cli.text import echo_json
from lorenz.cli.workflows import locate
from lorenz.ledger.schema import LedgerError
from lorenz.model.json_values import Json

if TYPE_CHECKING:
    from lorenz.cli.records import Records

ADDRESS = ("workflow_path", "workflow", "url", "port", "control_token")


class Target:
    """The daemon that a command's options name, or its records when it is not running."""

    def __init__(self, parameters: Json) -> None:
        self._address = {name: parameters.get(name) for name in ADDRESS}

    def connect(self) -> Client:
        return connect(**self._address)

    def source(self) -> "Client | Records":
        """The daemon if one runs now, else its records."""
        try:
            return self.connect()
        except NotRunning:
            return self.records

    @functools.cached_property
    def records(self) -> "Records":
        from lorenz.cli.records import Records  # Slow to import, and needless while a daemon answers.

        return Records(self.workflow_path)

    @property
    def workflow_path(self) -> Path:
        return locate(self._address["workflow_path"], self._address["workflow"])


def operator_command(function: Callable[..., int | None]) -> click.Command:
    """The function gets `target` and `as_json`, beside its own parameters. It may return an exit status."""

    @click.command()
    @address_options
    @functools.wraps(function)
    def command(as_json: bool, **parameters: Any) -> int:
        own = {name: value for name, value in parameters.items() if name not in ADDRESS}
        try:
            return function(target=Target(parameters), as_json=as_json, **own) or 0
        except (click.ClickException, LedgerError) as error:
            if not as_json:
                raise click.ClickException(str(error)) from None
            code = getattr(error, "code", "ledger_unavailable" if isinstance(error, LedgerError) else "invalid_usage")
            echo_json({"error": {"code": code, "message": str(error)}})
            return 1

    return command


def issue_argument(required: bool = True) -> Callable[[F], F]:
    return click.argument("issue", required=required, callback=_trimmed, shell_complete=_issue_names)


def issues_argument(command: F) -> F:
    def trimmed(context: click.Context, parameter: click.Parameter, names: tuple[str, ...]) -> tuple[str | None, ...]:
        return tuple(_trimmed(context, parameter, name) for name in names)

    return click.argument("issues", nargs=-1, metavar="ISSUE...", callback=trimmed, shell_complete=_issue_names)(
        command
    )


def _trimmed(context: click.Context, _parameter: click.Parameter, name: str | None) -> str | None:
    if name is not None and not name.strip() and not context.resilient_parsing:
        raise click.UsageError("The issue's name is empty.")
    return name and name.strip().encode(errors="replace").decode()


def _issue_names(context: click.Context, _parameter: click.Parameter, typed: str) -> list[str]:
    target, names = Target(context.params), []
    with suppress(click.ClickException, LedgerError, OSError):  # A message would garble the line that is being typed.
        with suppress(NotRunning):
            state = target.connect().get("/api/v1/state")
            lanes = ("running", "retrying", "waiting")
            names += [entry["issue_identifier"] for lane in lanes for entry in state.get(lane, ())]
            names += [task["identifier"] for task in state.get("tasks", ())]
        names += target.records.identifiers()
    # The shell puts a name on the command line as it is.
    plain = (name for name in dict.fromkeys(names) if re.fullmatch(r"\w[\w.#/:@+-]*", name))
    return [name for name in plain if name.casefold().startswith(typed.casefold())]
