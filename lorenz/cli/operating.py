"""What the operator's commands share: their options, their failures, and the records of a daemon that is not there."""

import functools
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from lorenz.cli.client import ApiError, Client, NotRunning, connect
from lorenz.cli.options import address_options, token_option
from lorenz.cli.text import echo_json
from lorenz.cli.workflows import locate, peek
from lorenz.ledger.events import find_issue_id, recent_identifiers
from lorenz.ledger.schema import LedgerError
from lorenz.model.places import Places
from lorenz.model.traces import trace_path
from lorenz.web.operator_why import suggestion

Json = dict[str, Any]
ADDRESS = ("workflow", "url", "port", "control_token")


class Target:
    """The daemon that a command is about."""

    def __init__(self, parameters: Json) -> None:
        self._address = {name: parameters.get(name) for name in ADDRESS}

    def connect(self) -> Client:
        return connect(**self._address)

    def client(self) -> Client | None:
        with suppress(NotRunning):
            return self.connect()
        return None

    @functools.cached_property
    def records(self) -> "Records":
        return Records(locate(self._address["workflow"]))


class Records:
    """What a workflow's daemon left on this machine."""

    def __init__(self, path: Path) -> None:
        workflow = peek(path)
        self.ledger = Places(path.resolve()).ledger(workflow.ledger_path)
        self.trace_dir = workflow.server.trace_dir

    def issue_id(self, name: str) -> str:
        if issue_id := find_issue_id(self.ledger, name):
            return issue_id
        if trace_path(self.trace_dir, name).exists():
            return name
        hint = suggestion(name, recent_identifiers(self.ledger)) or ""
        raise ApiError("issue_not_found", f"No daemon is running, and no run of {name} is on record. {hint}".strip())


def operator_command(function: Callable[..., None]) -> click.Command:
    """The function gets `target` and `as_json`, beside its own parameters."""

    @click.command()
    @address_options
    @token_option
    @functools.wraps(function)
    def command(as_json: bool, **parameters: Any) -> int:
        own = {name: value for name, value in parameters.items() if name not in ADDRESS}
        try:
            function(target=Target(parameters), as_json=as_json, **own)
        except (click.ClickException, LedgerError) as error:
            if not as_json:
                raise click.ClickException(str(error)) from None
            code = getattr(error, "code", "ledger_unavailable" if isinstance(error, LedgerError) else "invalid_usage")
            echo_json({"error": {"code": code, "message": str(error)}})
            return 1
        return 0

    return command


def issue_argument(required: bool = True) -> Callable[[Callable[..., None]], Callable[..., None]]:
    return click.argument("issue", required=required, callback=_trimmed, shell_complete=_issue_names)


def _trimmed(context: click.Context, _parameter: click.Parameter, name: str | None) -> str | None:
    if name is not None and not name.strip() and not context.resilient_parsing:
        raise click.UsageError("The issue's name is empty.")
    return name and name.strip().encode(errors="replace").decode()


def _issue_names(context: click.Context, _parameter: click.Parameter, typed: str) -> list[str]:
    target, names = Target(context.params), []
    with suppress(click.ClickException, LedgerError, OSError):
        if client := target.client():
            state = client.get("/api/v1/state")
            lanes = ("running", "retrying", "waiting")
            names += [entry["issue_identifier"] for lane in lanes for entry in state.get(lane, ())]
        names += recent_identifiers(target.records.ledger)
    # The shell puts a name on the command line as it is.
    plain = (name for name in dict.fromkeys(names) if re.fullmatch(r"\w[\w.#/:@+-]*", name))
    return [name for name in plain if name.casefold().startswith(typed.casefold())]
