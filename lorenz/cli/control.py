"""The commands that talk to a running daemon."""

import socket
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import click
import psutil

from lorenz.cli.client import ApiError, Client, NotRunning, Unreachable, connect
from lorenz.cli.options import control_options
from lorenz.cli.orphans import stop_orphans
from lorenz.cli.text import echo_json, span, table
from lorenz.cli.workflows import locate
from lorenz.model.lock import find_lock
from lorenz.model.time import now_ms
from lorenz.web.views.state import daemon_view

RESTART_SECONDS = 60
PATIENCE_SECONDS = 2


@click.command()
@control_options
def status(as_json: bool, **address: Any) -> int:
    """Show the daemon that runs WORKFLOW: its pid, address and heartbeat."""
    with _failure_on_stdout(as_json):
        client = connect(**address)
        try:
            echo_json(client.get("/api/v1/daemon"))
        except Unreachable as error:
            if client.lock is None:
                raise
            click.echo(f"warning: {error.message}. This is what its lock file says.", err=True)
            echo_json(daemon_view(client.lock, now_ms()))
            return int(as_json)
    return 0


@click.command()
@control_options
def refresh(as_json: bool, **address: Any) -> None:
    """Make the daemon poll its tracker now."""
    with _failure_on_stdout(as_json):
        echo_json(connect(**address).post("/api/v1/refresh"))


@click.command()
@click.option("--drain", is_flag=True, help="Start nothing new, and exit when the live runs have ended.")
@click.option("--keep-runs", is_flag=True, help="Leave the live runs going, for the next start to adopt.")
@click.option("--no-wait", is_flag=True, help="Return at once, without waiting for the daemon to exit.")
@control_options
def stop(drain: bool, keep_runs: bool, no_wait: bool, as_json: bool, **address: Any) -> None:
    """Stop the daemon and its agents, and wait until it has exited."""
    if drain and keep_runs:
        raise click.UsageError("Choose one of --drain and --keep-runs.")
    with _failure_on_stdout(as_json):
        try:
            client = connect(**address)
        except NotRunning as absence:
            if drain or keep_runs or not absence.orphans:
                raise
            stop_orphans(absence.orphans)
            echo_json({"stopped_runs": [job.folder.name for job in absence.orphans]})
            return
        process, undrained = _local_process(client), "keep-runs" if keep_runs else "now"
        echo_json(client.post("/api/v1/stop", {"mode": "drain" if drain else undrained}))
    if no_wait or process is None:
        return
    if not _wait(lambda: _has_exited(process), PATIENCE_SECONDS):
        cause = "its runs to end" if drain else "it to exit"
        click.echo(
            f"The daemon (pid {process.pid}) is stopping. Waiting for {cause}; Ctrl-C ends only the wait.", err=True
        )
        _wait(lambda: _has_exited(process), float("inf"))


@click.command()
@control_options
def restart(as_json: bool, **address: Any) -> None:
    """Replace the daemon with the installed code, in its own terminal. Live runs go on."""
    client = connect(**address)
    before = client.get("/api/v1/daemon")
    process = _local_process(client)
    client.post("/api/v1/restart")
    after, last_error = before, ""

    def is_back() -> bool:
        nonlocal after, last_error
        if process and _has_exited(process):
            raise click.ClickException("restart_failed: the daemon exited. Its own output says why.")
        try:
            # The lock file names the new daemon's address, which a changed server.port has moved.
            lock = client.lock and find_lock(locate(address["workflow_path"], address["workflow"]))
            after = (Client(lock.endpoint, lock.control_token, lock) if lock else client).get("/api/v1/daemon")
        except ApiError as error:
            last_error = f"\n{error.message}"
        return bool(after["owner_id"] != before["owner_id"])

    if not _wait(is_back, RESTART_SECONDS):
        raise click.ClickException(
            f"restart_failed: no new daemon answered within {RESTART_SECONDS} s. See its output.{last_error}"
        )
    if as_json:
        echo_json(after)
    else:
        click.echo(f"Restarted: pid {after['pid']}, {after['endpoint']['address']}")


@click.command()
@control_options
def ps(as_json: bool, **address: Any) -> None:
    """List the daemon's processes, with their restarts, uptime, memory and last crash."""
    reply = connect(**address).get("/api/v1/actors")
    if as_json:
        echo_json(reply)
    else:
        header = ("NAME", "PID", "STATE", "RESTARTS", "UPTIME", "MEMORY", "LAST CRASH")
        click.echo(table(header, map(_actor_row, reply["actors"])))


def _actor_row(actor: dict[str, Any]) -> tuple[object, ...]:
    uptime, memory, crash = actor["uptime_ms"], actor["memory_bytes"], actor["last_crash"]
    state = "up" if actor["pid"] else "down"
    return (
        actor["name"],
        actor["pid"],
        "crash loop" if actor["crash_looping"] else state,
        actor["restarts"],
        None if uptime is None else span(uptime // 1000),
        None if memory is None else f"{memory / 2**20:.0f} MB",
        crash and f"{crash['at']} {crash['cause']}",
    )


@contextmanager
def _failure_on_stdout(as_json: bool) -> Iterator[None]:
    """Scripts written for Lorenz 0.1 read these commands' failures from stdout."""
    try:
        yield
    except ApiError as error:
        if as_json:
            echo_json({"error": {"code": error.code, "message": error.message}})
        else:
            click.echo(error.message)
        raise click.exceptions.Exit(1) from None


def _local_process(client: Client) -> psutil.Process | None:
    with suppress(psutil.NoSuchProcess):
        if client.lock and client.lock.hostname == socket.gethostname():
            return psutil.Process(client.lock.pid)
    return None


def _has_exited(process: psutil.Process) -> bool:
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def _wait(happened: Callable[[], bool], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not happened():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.05)
    return True
