"""A worker agent's supervision tree: the daemon's Dispatcher and Sessions, with an Uplink for a Coordinator."""

import hashlib
import secrets
import socket
from contextlib import suppress
from pathlib import Path

import psutil

from actors.jobs import jobs_in
from actors.locks import try_lock
from actors.service import Service
from actors.supervisor import Plan, Supervisor
from lorenz import __version__
from lorenz.daemon.errors import StartupError, check_start_method
from lorenz.daemon.sockets import BACKLOG, bus_folder, remove_bus
from lorenz.dispatcher.actor import Dispatcher
from lorenz.dispatcher.launcher import Launcher
from lorenz.ledger.event_log import crash_event
from lorenz.ledger.files import write_private
from lorenz.ledger.invites import JoinToken
from lorenz.model.console import say
from lorenz.model.messages import COORDINATOR, DISPATCHER
from lorenz.model.private_folders import make_private_folder
from lorenz.model.state_paths import StatePaths
from lorenz.session import extras
from lorenz.session.main import run_job
from lorenz.session.warmup import warm_up
from lorenz.uplink.actor import Uplink, WorkerBoot
from lorenz.workflow.redaction import Redactor

SPOOLS = "spools"
STOP_SECONDS = 600  # Each job's own limits end it sooner, unless `hooks.timeout_ms` is very long.


def run_worker(token: JoinToken, slots: int, keep_runs: bool) -> int:
    """Run until stopped, and return the exit status. It may fork, so the caller must have no threads."""
    check_start_method()
    # Not by the worker's key: a new token for the same name finds the runs of the old one.
    identity = hashlib.sha256(f"{token.daemon_key} {token.name}".encode()).hexdigest()
    paths = StatePaths(Path.home() / identity)
    try:
        _take_state(paths, token)
        listener = _listen(paths)
        boot = _boot(paths, token, slots, keep_runs, listener)
        bus = bus_folder(paths)
    except OSError as error:
        raise StartupError(f"startup_failed: {error}. Check that path's permissions and free space.") from None
    mcp_url = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
    extras.FOR_WORKER_AGENT.load()
    warm_up()
    say(f"Lorenz {__version__} worker {token.name}: {slots} slots, for {token.address}. State: {paths.state}")

    plan = Plan(
        title="lorenz worker",
        services=(
            Service(COORDINATOR, Uplink.serve, (boot,), (boot.mcp_socket,)),
            Service(DISPATCHER, Dispatcher.serve, (paths.jobs, Launcher(bus, mcp_url, boot.spools))),
        ),
        job_main=run_job,
        bus=bus,
        roles=paths.state,
        stop_seconds=STOP_SECONDS,
        on_crash=lambda service: say(crash_event(service, Redactor(()).text).message),
        on_beat=lambda: None,
        on_intent=lambda _: None,
    )
    ending = Supervisor(plan).run()
    for job in () if ending.orderly else jobs_in(paths.jobs):
        job.kill()
    remove_bus(paths, bus)
    return ending.status


def _take_state(paths: StatePaths, token: JoinToken) -> None:
    for folder in (paths.state, paths.jobs, paths.state / SPOOLS):
        make_private_folder(folder)
    if try_lock(paths.state / "worker.lock", patience_seconds=0.5) is None:
        raise StartupError(f"worker_already_running: {token.name} is running on this machine. Stop that one first.")


def _boot(paths: StatePaths, token: JoinToken, slots: int, keep_runs: bool, listener: socket.socket) -> WorkerBoot:
    state, spools = paths.state, paths.state / SPOOLS
    return WorkerBoot(
        token=token,
        slots=slots,
        keep_runs=keep_runs,
        machine_id=_machine_id(state, has_jobs=any(spools.iterdir())),
        state=state,
        jobs=paths.jobs,
        spools=spools,
        mcp_socket=listener.fileno(),
    )


def _machine_id(state: Path, has_jobs: bool) -> str:
    """This folder's name to the daemon. Copies, as in a machine image, must differ, or each would disown the others'
    live runs. So it changes whenever the folder may be a copy, unless there are jobs to answer for.
    """
    name, origin = state / "home", state / "origin"
    here = f"{socket.gethostname()} {psutil.boot_time():.0f} {state.stat().st_ino}".encode(errors="replace")
    may_be_a_copy = not origin.exists() or origin.read_bytes() != here
    if not name.exists() or (may_be_a_copy and not has_jobs):
        write_private(name, secrets.token_hex(16).encode())
        write_private(origin, here)
    return name.read_text()


def _listen(paths: StatePaths) -> socket.socket:
    """On the port of the last start, which agents that outlived it still call."""
    memory, port = paths.state / "mcp-port", 0
    if any(job.is_live() for job in jobs_in(paths.jobs)):
        with suppress(OSError, ValueError):
            port = int(memory.read_text())
    try:
        listener = socket.create_server(("127.0.0.1", port), backlog=BACKLOG)
    except OSError as error:
        say(f"warning: 127.0.0.1:{port}: {error.strerror}. The agents of the live runs have lost their tools.")
        listener = socket.create_server(("127.0.0.1", 0), backlog=BACKLOG)
    listener.setblocking(False)
    memory.write_text(str(listener.getsockname()[1]))
    return listener
