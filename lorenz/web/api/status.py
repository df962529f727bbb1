"""How the daemon is now."""

import asyncio
from pathlib import Path

import msgspec

from lorenz import __version__
from lorenz.hosts.workspace import WorkspaceError
from lorenz.ledger.history import count_outcomes
from lorenz.model.daemon import LockRecord
from lorenz.model.json_values import Json
from lorenz.model.patch import CUT
from lorenz.model.time import iso, now_ms
from lorenz.web.api.route import Context, OpenRoute, Route
from lorenz.web.handler import Refusal
from lorenz.web.views.metrics import exposition
from lorenz.web.views.state import daemon_view, issue_view, state_view
from lorenz.web.views.top import count_finished, submitted_patch
from lorenz.web.views.tree import actors_view, crash_loops_view, health_view
from lorenz.web.views.why import daemon_why


class About(OpenRoute):
    def get(self) -> None:
        self.reply({"version": __version__, "workflow_path": self.boot.lock.workflow_path, "can_act": self.has_token()})


class Health(OpenRoute):
    async def get(self) -> None:
        snapshot = await self.peers.recent_snapshot()
        view = health_view(self.peers.services, snapshot, self.redactor)
        private = self.settings["guard"].bind != "network" or self.has_token()
        self.reply(view if private else {"status": view["status"]}, 200 if view["status"] == "ok" else 503)


class Actors(OpenRoute):
    async def get(self) -> None:
        snapshot = await self.peers.recent_snapshot()
        self.reply(await asyncio.to_thread(actors_view, self.peers.services, snapshot, now_ms(), self.redactor))


class State(OpenRoute):
    async def get(self) -> None:
        self.reply(await current_state(self.context))


class Issue(OpenRoute):
    async def get(self, identifier: str) -> None:
        snapshot = await self.context.snapshot()
        if view := issue_view(snapshot, identifier):
            return self.reply(view)
        reasons = (f": it has no run ({w.detail})" for w in snapshot.waiting if w.issue.identifier == identifier)
        raise Refusal(404, "issue_not_found", f"Issue not found{next(reasons, '')}")


class Daemon(OpenRoute):
    def get(self) -> None:
        if (view := _from_lock_file(self.boot.lock)) is None:
            raise Refusal(503, "daemon_status_unavailable", f"This daemon's lock is not at {self.boot.lock.lock_path}")
        self.reply(view)


class Why(Route):
    async def get(self) -> None:
        why = daemon_why(await self.peers.snapshot(), self.peers.services)
        self.reply(self.redactor.value(why) | {"findings": [self._redacted(each) for each in why["findings"]]})

    def _redacted(self, finding: Json) -> Json:
        """A person must see all of a command to approve it, and the patterns would hide `TOKEN=$(rm -rf ~)`."""
        redact = self.redactor.code if finding["reason"] == "approval" else self.redactor.text
        return {field: redact(text) for field, text in finding.items()}


class Top(Route):
    """For the terminal view alone, so its shape is the Snapshot's and may change."""

    async def get(self) -> None:
        snapshot, finished = await self.context.snapshot(), await self.from_ledger(count_finished)
        self.reply({"snapshot": snapshot, "started_at": self.boot.lock.started_at, **finished})


class TopPatch(Route):
    """The change of one submitted commit, so that what the terminal view shows is what it then lands."""

    async def get(self, name: str, commit: str) -> None:
        try:
            patch = await self.from_ledger(submitted_patch, self.boot.paths.state, name, commit)
        except (WorkspaceError, OSError) as error:
            raise Refusal(503, "diff_unavailable", self.redact(f"Commit {commit[:8]} can't be read: {error}")) from None
        if patch is None:
            raise Refusal(404, "commit_not_found", f"Commit {commit[:8]} is not on the issue's kept branch.")
        self.reply({"patch": self.redactor.code(patch.removesuffix(CUT)), "truncated": patch.endswith(CUT)})


class Metrics(OpenRoute):
    async def get(self) -> None:
        snapshot, ended = await self.peers.snapshot(), await self.from_ledger(count_outcomes)
        self.set_header("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
        self.finish(await asyncio.to_thread(exposition, snapshot, self.peers.services, ended))


async def current_state(context: Context) -> Json:
    lock = context.boot.lock
    try:
        view = state_view(await context.snapshot(), lock.owner_id, _from_lock_file(lock))
        return view | {"crash_loops": crash_loops_view(context.peers.services, context.redactor())}
    except Refusal as refusal:
        return {"generated_at": iso(now_ms()), "error": {"code": refusal.code, "message": refusal.message}}


def _from_lock_file(ours: LockRecord) -> Json | None:
    """Only the file has the latest heartbeat."""
    try:
        lock = msgspec.json.decode(Path(ours.lock_path).read_bytes(), type=LockRecord)
        return daemon_view(lock, now_ms()) if lock.owner_id == ours.owner_id else None
    except (OSError, ValueError):
        return None
