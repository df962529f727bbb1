"""What there is to read about one issue: why it runs or waits, its changes, its events and its timeline."""

import asyncio
from pathlib import Path

from msgspec import to_builtins

from lorenz.ledger.events import MAX_EVENTS, find_issue_id, read_events
from lorenz.ledger.traces.folders import ProjectTraces
from lorenz.ledger.traces.pages import PAGE_ITEMS
from lorenz.model.issue import Issue
from lorenz.model.json_values import Json
from lorenz.model.messages import DISPATCHER
from lorenz.model.operator import Explain, Explanation
from lorenz.model.snapshot import Snapshot
from lorenz.model.task_status import status_of
from lorenz.model.worker_agents import ChangesRead, ReadChanges
from lorenz.web.api.lookup import Absent, IssueRoute
from lorenz.web.api.tasks import read_task
from lorenz.web.handler import Handler, Refusal
from lorenz.web.peers import Unanswered
from lorenz.web.views.changes import changes_view
from lorenz.web.views.pulls import pull_view
from lorenz.web.views.state import approval_view
from lorenz.web.views.timeline import timeline_view

DECISIONS_SHOWN, USUAL_EVENTS, MAX_ITEMS = 20, 100, 1000
WORKER_SECONDS = 10
ROUTINE = (  # The steps of a run, which would crowd out the decisions about it.
    *("run_reserving", "workspace_prepared", "session_started", "process_exit", "stderr", "hook_execution"),
    *("turn_started", "turn_completed", "turn_failed", "turn_cancelled", "bridge_restarted", "retry_timer_due"),
    *("phase_changed", "approval_required", "approval_auto_approved", "fs_write"),
)
ABSENCES = {
    "issue_not_found": {
        "reason": "not_found",
        "fix": "Check the name, and the tracker's scope: project, query, label.",
    },
    "issue_malformed": {"reason": "malformed", "fix": "Correct it in the tracker."},
}

_diffing = asyncio.Semaphore(2)  # Slow workspaces must not take every thread.


class Why(IssueRoute):
    async def get(self, name: str) -> None:
        issue: Issue | None
        try:
            issue = await self.fetch(name)
            why = await self._explain(issue)
        except Absent as absence:
            issue, why = absence.last_read, await self._explain_absence(absence)
        issue_id = issue.id if issue else await self.from_ledger(find_issue_id, name)
        task = await self.from_ledger(read_task, issue_id) if issue_id else None
        # The Coordinator keeps no finished task in memory.
        if task and task.phase == "landed" and why["reason"] == "terminal":
            why |= {"phase": task.phase, "detail": task.cause, "fix": None}
        events = await self.from_ledger(read_events, DECISIONS_SHOWN, issue_id, None, ROUTINE) if issue_id else []
        view = {
            "issue": issue and to_builtins(issue.ref),
            **{field: why[field] for field in ("reason", "detail", "fix", "gates")},
            "phase": why.get("phase"),
            "pull_request": pull_view(status_of(task)) if task else None,
            "forge_error": await self._forge_error() if task and task.is_open and task.pull else None,
            "decisions": [{field: event[field] for field in ("at", "event", "message")} for event in events],
        }
        # A live run's detail may quote a command that waits for approval, which a pattern would hide.
        as_it_is: Json = {"approvals": []}
        if issue and why["reason"] == "running":
            approvals = _approvals_of(issue.id, await self.context.snapshot())
            as_it_is = {"detail": self.redactor.code(why["detail"]), "approvals": approvals}
        self.reply(self.redactor.value(view) | as_it_is)

    async def _forge_error(self) -> str | None:
        snapshot = await self.peers.snapshot()
        return snapshot.forge_error if snapshot else None

    async def _explain(self, issue: Issue) -> Json:
        return dict(to_builtins(await self.ask(Explain(issue), Explanation)))

    async def _explain_absence(self, absence: Absent) -> Json:
        why = await self._explain(absence.last_read) if absence.last_read else {}
        if absence.code in ABSENCES and why.get("reason") != "running":
            return {**ABSENCES[absence.code], "detail": absence.message, "gates": []}
        if not why:
            raise absence
        return why | {"detail": f"{why['detail']} (going by its last read. {absence.message})"}


class Approvals(IssueRoute):
    async def get(self, name: str) -> None:
        self.reply({"approvals": _approvals_of(await self.issue_id(name), await self.context.snapshot())})


def _approvals_of(issue_id: str, snapshot: Snapshot) -> list[Json]:
    """Oldest first."""
    waiting = (entry for entry in snapshot.approvals if entry.issue.id == issue_id)
    return [approval_view(entry) for entry in sorted(waiting, key=lambda entry: entry.approval.asked_at)]


class ChangesRoute(IssueRoute):
    async def changes(self, issue_id: str) -> Json:
        snapshot = await self.peers.recent_snapshot()
        traces, running = ProjectTraces.of(self.boot).find(issue_id), snapshot.running if snapshot else ()
        workers = [status.worker for status in snapshot.workers] if snapshot else []
        loop = asyncio.get_running_loop()

        def ask_agent(request: ReadChanges) -> ChangesRead:
            asking = self.peers.ask(DISPATCHER, request, ChangesRead, WORKER_SECONDS)
            try:
                return asyncio.run_coroutine_threadsafe(asking, loop).result()
            except Unanswered:
                return ChangesRead(error=f"worker {request.host} did not answer in time")

        mask = self.redactor.code
        async with _diffing:
            return await self.from_ledger(
                changes_view, self.boot.paths.state, traces, issue_id, running, mask, workers, ask_agent
            )


class Diff(ChangesRoute):
    async def get(self, name: str) -> None:
        self.reply(await self.changes(await self.issue_id(name)))


class Events(IssueRoute):
    async def get(self) -> None:
        after, limit, name = self.number("after"), self.number("limit"), self.query("issue")
        issue_id = await self.issue_id(name) if name else None
        limit = USUAL_EVENTS if limit is None else min(limit, MAX_EVENTS)
        self.reply({"events": self.redactor.value(await self.from_ledger(read_events, limit, issue_id, after))})


class Timeline(IssueRoute):
    async def get(self, name: str) -> None:
        traces = ProjectTraces.of(self.boot)
        if traces.find(name).trace.exists():
            issue_id = name
        elif self.number("after") is None:
            issue_id = await self.issue_id(name)
        else:  # A follower asks every second, which must not cost the tracker a request.
            issue_id = await self.recorded_id(name) or name
        self.reply({"issue_id": issue_id, **await timeline_page(self, traces.find(issue_id).trace)})


async def timeline_page(request: Handler, path: Path) -> Json:
    limit = min(request.number("limit") or PAGE_ITEMS, MAX_ITEMS)
    before, after = request.number("before"), request.number("after")
    run, markdown = request.query("run") or None, request.query("markdown") == "true"
    try:
        return await asyncio.to_thread(timeline_view, path, limit, before, after, run, markdown, request.number("mark"))
    except OSError as error:
        raise Refusal(503, "trace_unavailable", f"{path} can't be read: {error.strerror}") from None
