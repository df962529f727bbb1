"""The supervision tree."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path

from actors.jobs import jobs_in
from actors.service import Service, vacate_roles
from actors.supervisor import Exit, Plan, Supervisor
from actors.tree import Intent, ServiceStatus
from lorenz import __version__
from lorenz.coordinator.actor import Coordinator
from lorenz.coordinator.storage.store import prepare_state
from lorenz.daemon.errors import StartupError, check_start_method
from lorenz.daemon.handover import Descriptors
from lorenz.daemon.lock import DaemonLock
from lorenz.daemon.preflight import check_restart
from lorenz.daemon.sockets import bus_folder, listen, remove_bus
from lorenz.delivery.actor import Delivery
from lorenz.dispatcher.actor import Dispatcher
from lorenz.dispatcher.launcher import Launcher
from lorenz.ledger import schema
from lorenz.ledger.event_log import append_events, crash_event
from lorenz.ledger.registration import register
from lorenz.ledger.traces.folders import ProjectTraces
from lorenz.model.console import say
from lorenz.model.daemon import PREFLIGHT, REAL_PATH, Boot, LockRecord, Options
from lorenz.model.lock import guard_of
from lorenz.model.messages import COORDINATOR, DELIVERY, DISPATCHER, POOL, SERVICES, TRACKER, WEB
from lorenz.model.private_folders import make_private_folder
from lorenz.model.runs import Event
from lorenz.model.settings import Overrides, Workflow
from lorenz.model.state_paths import StatePaths
from lorenz.model.time import now_ms
from lorenz.pool.actor import WorkerPool
from lorenz.session import extras
from lorenz.session.main import run_job
from lorenz.session.warmup import warm_up
from lorenz.tracker.actor import Tracker
from lorenz.web import service as web
from lorenz.workflow.redaction import Redactor

__all__ = ["StartupError", "run_daemon"]

DRY_RUN_LEDGER = "dry-run.db"
STOP_MARGIN_SECONDS = 45  # For a cancel, a bridge's exit and a frozen service's replacement.
ANNOUNCEMENTS: dict[Intent, str] = {
    "stop": "Stopping the runs. A second Ctrl-C kills them.",
    "drain": "Draining: nothing new starts, and the daemon exits when its runs have ended.",
    "leave": "Exiting. The runs go on, for the next start to adopt.",
    "restart": "Restarting. The runs go on.",
}


def run_daemon(
    workflow: Workflow, overrides: Overrides, options: Options, on_ready: Callable[[LockRecord], None] = lambda _: None
) -> int:
    """Run until stopped, and return the exit status. It may fork, so the caller must have no threads."""
    check_start_method()
    named = Path(workflow.path).resolve()
    before_restart = StatePaths(Path(os.environ.pop(REAL_PATH, "") or named))
    if PREFLIGHT in os.environ:
        check_restart(workflow, options, before_restart, before_restart.ledger(workflow.ledger_path))
        return 0
    descriptors = Descriptors()
    try:
        paths = register(_workflow_to_run(StatePaths(named), before_restart, descriptors), workflow.path)
        ledger = paths.ledger(workflow.ledger_path)
        lock = DaemonLock(paths, ledger, descriptors)
        vacate_roles(paths.state, SERVICES)
        if options.dry_run:
            ledger = schema.without_migrating(ledger, paths.state / DRY_RUN_LEDGER)
        schema.prepare(ledger)
        prepare_state(ledger, workflow, paths.key)
        make_private_folder(paths.jobs)
        has_jobs = any(job.is_live() for job in jobs_in(paths.jobs))
        listeners = listen(workflow.server, options.dashboard, paths, has_jobs, descriptors)
        bus = bus_folder(paths)
    except schema.LedgerError as error:
        raise StartupError(str(error)) from None
    except OSError as error:
        raise StartupError(f"startup_failed: {error}. Check that path's permissions and free space.") from None
    descriptors.close_unclaimed()

    record = lock.publish(listeners.endpoint, workflow)
    api, mcp = (tuple(each.fileno() for each in sockets) for sockets in (listeners.api, listeners.mcp))
    boot = Boot(workflow, overrides, options, paths, ledger, record, listeners.mcp_url, api, mcp)
    started = Event(now_ms(), "daemon_started", f"lorenz {__version__} pid={record.pid}")
    append_events(Path(workflow.log_file), [started])
    if options.dashboard:
        say(f"Observability API listening on {listeners.endpoint.address}")
    on_ready(record)
    extras.for_workflow(workflow).load()
    warm_up()

    ending = Supervisor(_plan(boot, bus, lock)).run()
    if ending.intent == "restart":
        os.environ[REAL_PATH] = str(paths.workflow)
        descriptors.restart()
    _clean_up(ending, boot, bus)
    lock.release()
    return ending.status


def _workflow_to_run(named: StatePaths, before_restart: StatePaths, descriptors: Descriptors) -> Path:
    """A restart stays with its state, though the folder may have moved or a link may point at a new file by now."""
    ours = (paths for paths in (named, before_restart) if descriptors.has_file(guard_of(paths.lock_files[-1])))
    return next(ours, named).workflow


def _plan(boot: Boot, bus: Path, lock: DaemonLock) -> Plan:
    launcher = Launcher(bus, boot.mcp_url, ProjectTraces.of(boot))
    return Plan(
        title="lorenz",
        services=(
            Service(TRACKER, Tracker.serve),
            Service(COORDINATOR, Coordinator.serve, (boot,)),
            Service(DISPATCHER, Dispatcher.serve, (boot.paths.jobs, launcher, boot)),
            Service(POOL, WorkerPool.serve, (boot.paths.state,)),
            Service(DELIVERY, Delivery.serve, (None if boot.options.dry_run else str(boot.paths.state),)),
            Service(WEB, web.serve, (boot, lock.token), (*boot.api_sockets, *boot.mcp_sockets)),
        ),
        job_main=run_job,
        bus=bus,
        roles=boot.paths.state,
        stop_seconds=2 * boot.workflow.hooks.timeout_ms / 1000 + STOP_MARGIN_SECONDS,
        on_crash=partial(_report_crash, boot.workflow),
        gives_up=boot.options.once,
        on_beat=lock.beat,
        on_intent=lambda intent: say(ANNOUNCEMENTS[intent]),
    )


def _report_crash(workflow: Workflow, service: ServiceStatus) -> None:
    """The supervisor writes this line itself, as the Coordinator may be what crashed."""
    event = crash_event(service, Redactor(workflow.secrets).text)
    append_events(Path(workflow.log_file), [event])
    say(f"{event.type}: {event.message}")


def _clean_up(ending: Exit, boot: Boot, bus: Path) -> None:
    if not ending.orderly and not boot.options.dry_run:
        say("Killing the runs. The next start records them.")
        for job in jobs_in(boot.paths.jobs):
            job.kill()
    schema.delete(boot.paths.state / DRY_RUN_LEDGER)
    if boot.lock.endpoint.kind == "socket":
        boot.paths.control_socket.unlink(missing_ok=True)
    remove_bus(boot.paths, bus)
