"""`lorenz workers`: who may run agents for this workflow. These commands need no running daemon."""

import difflib
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click
from msgspec.structs import asdict, replace

from lorenz.cli.options import json_option, workflow_option
from lorenz.cli.text import echo_json, table
from lorenz.cli.workflows import locate, peek
from lorenz.ledger import invites
from lorenz.ledger.registration import register
from lorenz.model.lock import read_lock
from lorenz.model.state_paths import StatePaths
from lorenz.model.time import iso_or_none
from lorenz.model.worker_agents import TOKEN_VARIABLE, WorkerAgentInfo, is_wildcard, tcp_address


@click.group()
def workers() -> None:
    """Manage worker agents: other machines that run `lorenz worker`."""


@workers.command()
@click.argument("name")
@click.option("--address", metavar="HOST:PORT", help="What the worker dials, in place of `advertise` or `listen`.")
@click.option("--replace", "replacing", is_flag=True, help="Give NAME a new token. The old one stops working.")
@workflow_option
def invite(name: str, address: str | None, replacing: bool, workflow: str | None) -> None:
    """Print the join token for a new worker. It is a secret, and is shown only now."""
    with _paths(workflow) as paths:
        if name in invites.invited(paths.state) and not replacing:
            raise click.ClickException(f"{name} is invited already. --replace gives it a new token, and ends the old.")
        address = tcp_address(address or _configured_address(paths.workflow))
        if is_wildcard(address):
            raise click.ClickException(f"No worker can dial {address}. Give this machine's name or address.")
        click.echo(invites.invite(register(paths.workflow).state, name, address))
    click.echo(f"On {name}, put this in ${TOKEN_VARIABLE} and run `lorenz worker`. It will dial {address}.", err=True)


@workers.command("list")
@workflow_option
@json_option
def list_workers(workflow: str | None, as_json: bool) -> None:
    """Show the invited workers, and which of them are online."""
    with _paths(workflow) as paths:
        invited, status = invites.invited(paths.state), invites.last_status(paths.state)
        is_running = read_lock(paths) is not None
    seen = {info.name: info for info in status.agents}
    rows = []
    for name, each in sorted(invited.items()):
        info = replace(seen.get(name, WorkerAgentInfo(name, detail="it has never joined")), draining=each.draining)
        info = info if is_running else replace(info, online=False, detail="the daemon is not running")
        rows.append(asdict(info) | {"last_seen_at": None if info.online else iso_or_none(info.last_seen_at)})
    error = status.error if is_running else None
    if as_json:
        echo_json({"workers": rows, "error": error})
        return
    if error:
        click.echo(f"warning: {error}", err=True)
    if not rows:
        click.echo("No worker is invited. `lorenz workers invite NAME` invites one.", err=True)
        return
    lines = (
        (
            row["name"],
            ("online" if row["online"] else "offline") + (", draining" if row["draining"] else ""),
            row["slots"] or None,
            row["version"],
            "now" if row["online"] else row["last_seen_at"],
            row["detail"] or " ",
        )
        for row in rows
    )
    click.echo(table(("NAME", "STATE", "SLOTS", "VERSION", "LAST SEEN", "DETAIL"), lines))


@workers.command()
@click.argument("name")
@click.option("--undo", is_flag=True, help="Let it take runs again.")
@workflow_option
def drain(name: str, undo: bool, workflow: str | None) -> None:
    """Give NAME no new runs. Those that it has go on."""
    with _paths(workflow) as paths:
        if not invites.set_draining(paths.state, name, not undo):
            raise _unknown(paths.state, name)
    click.echo(f"{name} takes runs again." if undo else f"{name} takes no new runs. --undo reverses this.")


@workers.command()
@click.argument("name")
@workflow_option
def revoke(name: str, workflow: str | None) -> None:
    """Disconnect NAME, and make its join token invalid."""
    with _paths(workflow) as paths:
        if not invites.revoke(paths.state, name):
            raise _unknown(paths.state, name)
    click.echo(f"{name} is revoked. Any runs of its own move elsewhere after agent.orphan_grace_ms.")


@contextmanager
def _paths(workflow: str | None) -> Iterator[StatePaths]:
    if not (path := locate(None, workflow)).is_file():
        raise click.ClickException(f"missing_workflow_file: {path}. Run this in its folder, or pass --workflow.")
    try:
        yield StatePaths(path.resolve())
    except ValueError as error:
        raise click.ClickException(f"{error}.") from None


def _configured_address(workflow: Path) -> str:
    options = peek(workflow).worker.options
    if advertised := options.get("advertise"):
        return str(advertised)
    if not options.get("listen"):
        raise click.ClickException(
            f"{workflow} listens for no workers. Set worker.kind to a `workers` entry with `driver: agent` and "
            "`listen: 0.0.0.0:4050`, or pass --address."
        )
    address = tcp_address(str(options["listen"]))
    return f"{socket.gethostname()}:{address.rpartition(':')[2]}" if is_wildcard(address) else address


def _unknown(state: Path, name: str) -> click.ClickException:
    near = difflib.get_close_matches(name, invites.invited(state), n=1)
    hint = f"Did you mean {near[0]}?" if near else "See `lorenz workers list`."
    return click.ClickException(f"No worker named {name!r} is invited. {hint}")
