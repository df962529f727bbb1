"""The core routes."""

import asyncio
import os
import subprocess
import sys
from pathlib import Path
from typing import Literal

import msgspec
import psutil

from actors.tree import Intend, Intent
from lorenz.ledger.schema import LedgerError
from lorenz.model.daemon import PREFLIGHT, REAL_PATH, LockRecord
from lorenz.model.messages import COORDINATOR, Refresh, Refreshing
from lorenz.model.snapshot import Snapshot
from lorenz.model.time import iso, now_ms
from lorenz.web.handler import UNAUTHORIZED, Context, Handler, Refusal
from lorenz.web.peers import SNAPSHOT_SECONDS, Peers, Unanswered
from lorenz.web.runs_view import RunNotFound, runs_view
from lorenz.web.shapes import Json
from lorenz.web.state_view import daemon_view, issue_view, state_view
from lorenz.web.tree_view import actors_view, health_view

PREFLIGHT_SECONDS = 18  # `lorenz restart` waits 20.
STOP_INTENTS: dict[str, Intent] = {"now": "stop", "drain": "drain", "keep-runs": "leave"}


class StopRequest(msgspec.Struct, forbid_unknown_fields=True):  # A misspelt `mode` must not end the runs.
    mode: Literal["now", "drain", "keep-runs"] = "now"


class Health(Handler):
    async def get(self) -> None:
        snapshot = await self.context.peers.glance()
        view = health_view(self.context.peers.services, snapshot, self.context.redactor)
        status = 200 if view["status"] == "ok" else 503
        private = self.settings["guard"].bind != "network" or self.has_token()
        self.reply(view if private else {"status": view["status"]}, status)


class Actors(Handler):
    async def get(self) -> None:
        snapshot = await self.context.peers.glance()
        services, redactor = self.context.peers.services, self.context.redactor
        self.reply(await asyncio.to_thread(actors_view, services, snapshot, now_ms(), _memory_of, redactor))


class State(Handler):
    async def get(self) -> None:
        self.reply(await current_state(self.context))


class Issue(Handler):
    async def get(self, identifier: str) -> None:
        snapshot = await _snapshot(self.context.peers)
        if view := issue_view(snapshot, identifier):
            return self.reply(view)
        reasons = (f": it has no run ({w.detail})" for w in snapshot.waiting if w.issue.identifier == identifier)
        raise Refusal(404, "issue_not_found", f"Issue not found{next(reasons, '')}")


class Runs(Handler):
    async def get(self) -> None:
        query = {name: self.get_query_argument(name) for name in self.request.query_arguments}
        snapshot = await _snapshot(self.context.peers)
        ledger = self.context.boot.ledger
        try:
            self.reply(await asyncio.to_thread(runs_view, ledger, snapshot.running, query, snapshot.log_file))
        except RunNotFound as error:
            raise Refusal(404, "run_not_found", str(error)) from None
        except LedgerError as error:
            raise Refusal(503, "ledger_unavailable", str(error)) from None


class Daemon(Handler):
    def get(self) -> None:
        lock = self.context.boot.lock
        if (view := _daemon(lock)) is None:
            raise Refusal(503, "daemon_status_unavailable", f"This daemon's lock is not at {lock.lock_path}")
        self.reply(view)


class Control(Handler):
    def require_token(self) -> None:
        if not self.has_token():
            raise Refusal(**UNAUTHORIZED)

    def accept(self, **fields: object) -> None:
        self.reply({"requested_at": iso(now_ms()), **fields}, 202)


class RefreshNow(Control):
    async def post(self) -> None:
        self.require_token()
        try:
            answer = await self.context.peers.ask(COORDINATOR, Refresh(), Refreshing, SNAPSHOT_SECONDS)
        except Unanswered as error:
            raise Refusal(503, "orchestrator_unavailable", f"{error}; see `lorenz ps`") from None
        self.accept(queued=True, coalesced=answer.coalesced, operations=["poll", "reconcile"])


class Stop(Control):
    def post(self) -> None:
        self.require_token()
        try:
            request = msgspec.json.decode(self.body().strip() or b"{}", type=StopRequest)
        except ValueError as error:
            message = f'{error}. Send no body, or {{"mode": ...}} with one of: {", ".join(STOP_INTENTS)}'
            raise Refusal(400, "invalid_body", message) from None
        self.accept(stopping=True)  # Written at once, so it is out before anything stops.
        self.context.peers.link.tell_supervisor(Intend(STOP_INTENTS[request.mode]))


class Restart(Control):
    async def post(self) -> None:
        self.require_token()
        if objection := await asyncio.to_thread(preflight, self.context.boot.places.workflow):
            message = f"Not restarted, as the new daemon would not start:\n{self.context.redactor.text(objection)}"
            raise Refusal(409, "restart_refused", message)
        self.accept(restarting=True)
        self.context.peers.link.tell_supervisor(Intend("restart"))


def preflight(workflow: Path) -> str | None:
    """Start the installed code as a restart would, with this daemon's arguments and environment, to check only."""
    command = [sys.executable, "-P", "-m", "lorenz", *sys.argv[1:]]
    try:
        trial = subprocess.run(
            command,
            env=os.environ | {PREFLIGHT: "1", REAL_PATH: str(workflow)},
            input=b"",
            capture_output=True,
            timeout=PREFLIGHT_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return str(error)
    if trial.returncode == 0:
        return None
    return trial.stderr.decode(errors="replace")[-4000:].strip() or f"it exited with status {trial.returncode}"


async def current_state(context: Context) -> Json:
    lock = context.boot.lock
    try:
        return state_view(await _snapshot(context.peers), lock.owner_id, _daemon(lock))
    except Refusal as refusal:
        return {"generated_at": iso(now_ms()), "error": refusal.envelope}


async def _snapshot(peers: Peers) -> Snapshot:
    if snapshot := await peers.snapshot():
        return snapshot
    if (coordinator := peers.status(COORDINATOR)) and coordinator.crash_looping:
        raise Refusal(503, "snapshot_unavailable", "Snapshot unavailable: the coordinator keeps crashing; see /health")
    raise Refusal(503, "snapshot_timeout", "Snapshot timed out")


def _daemon(ours: LockRecord) -> Json | None:
    """The heartbeat is only in the file."""
    try:
        lock = msgspec.json.decode(Path(ours.lock_path).read_bytes(), type=LockRecord)
        return daemon_view(lock, now_ms()) if lock.owner_id == ours.owner_id else None
    except (OSError, ValueError):
        return None


def _memory_of(pid: int) -> int | None:
    """Forked processes share most of their pages, so only proportional sizes add up. macOS has none."""
    try:
        process = psutil.Process(pid)
        return process.memory_full_info().pss if sys.platform == "linux" else process.memory_info().rss
    except psutil.Error:
        return None
