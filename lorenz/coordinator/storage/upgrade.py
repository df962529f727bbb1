"""Making tasks from a ledger of format version 1, which had a table for each fact and forgot handed-back work."""

import os
import posixpath
import sqlite3
from collections import defaultdict
from typing import Any

import msgspec
from msgspec import Struct, convert
from msgspec.structs import replace

from lorenz.coordinator.dispatch.locations import location_for
from lorenz.coordinator.records.jobs import Job, Notification, Removal, WrapUp
from lorenz.coordinator.records.runs import HandoffProgress, Run
from lorenz.ledger import tasks as stored_tasks
from lorenz.model.issue import Issue
from lorenz.model.messages import IssueMessage, Stop, ToolResult
from lorenz.model.runs import THIS_MACHINE, RunRecord, Usage, Worker
from lorenz.model.settings import Workflow
from lorenz.model.state_paths import workspace_name
from lorenz.model.task import CommentCursor, IssueSpend, Slot, Submission, Task
from lorenz.model.time import Timer
from lorenz.model.workspaces import Owner, WorkspaceLocation

Rows = dict[str, Any]  # One section of the table `state`, by key.

# The last run of each slot, and whether the issue's workspace was removed after it.
_LAST_RUNS = """
    SELECT body, EXISTS (
        SELECT 1 FROM events WHERE issue_id = runs.issue_id AND type = 'workspace_cleanup' AND at >= runs.ended_at
    ) FROM runs WHERE number IN (
        SELECT max(number) FROM runs WHERE json_extract(body, '$.progress.workspace_path') IS NOT NULL
        GROUP BY issue_id, json_extract(body, '$.slot_index')
    ) ORDER BY number"""
# A Session of that version cannot commit at a hand-off, nor give the messages that wait then.
_UPGRADED = Stop("Lorenz was upgraded", resume=True)
_CALL_AGAIN = ToolResult.failure("Lorenz was upgraded during the check. Call again.")


class _Retry(Struct, kw_only=True):
    """A row of version 1's section `retries`."""

    issue: Issue
    slot: int
    attempt: int
    timer: Timer
    site: WorkspaceLocation
    error: str | None = None
    conversation: str | None = None
    earlier_sites: tuple[WorkspaceLocation, ...] = ()


def make_tasks(db: sqlite3.Connection, workflow: Workflow, project: str) -> None:
    """It does nothing unless the schema's migration has left its mark, and is one transaction."""
    with db:
        db.execute("BEGIN IMMEDIATE")
        if not db.execute("SELECT 1 FROM state WHERE section = 'upgrade'").fetchone():
            return
        old: dict[str, Rows] = defaultdict(dict)
        for section, key, body in db.execute("SELECT section, key, body FROM state"):
            old[section][key] = msgspec.json.decode(body)
        upgrade = _Upgrade(db, old, workflow, project)
        db.execute("DELETE FROM state")
        for section, rows in upgrade.sections().items():
            encoded = ((section, key, msgspec.json.encode(row).decode()) for key, row in rows.items())
            db.executemany("INSERT INTO state VALUES (?, ?, ?)", encoded)
        for task in upgrade.tasks.values():
            stored_tasks.save(db, task)


class _Upgrade:
    """Builds today's rows from version 1's. The names in quotes, such as "mail" and "chores", are its sections."""

    def __init__(self, db: sqlite3.Connection, old: dict[str, Rows], workflow: Workflow, project: str) -> None:
        self.tasks: dict[str, Task] = {}
        self._db, self._old, self._workflow, self._project = db, old, workflow, project
        self._totals = old["totals"].get("", {})
        self._job_count = self._totals.get("chores", 0)
        self._jobs = {key: self._job(row) for key, row in old["chores"].items()}
        self._add_history()
        for retry in convert(list(old["retries"].values()), list[_Retry]):
            self._add_retry(retry)
        self._runs = {key: self._add_run(row) for key, row in old["runs"].items()}
        for park in old["parked"].values():
            issue = convert(park["issue"], Issue)
            self._change(issue, phase="parked", cause=park["reason"], since=park["at"], handed_back=False)
        for issue_id in old["mail"].keys() - self.tasks.keys():  # Only its id is known, until it is read.
            self._change(Issue(id=issue_id, identifier=issue_id, title=issue_id, state="", state_type="backlog"))
        for task in list(self.tasks.values()):
            self._add_side_tables(task)

    def sections(self) -> dict[str, Rows]:
        old = self._old
        totals = self._totals | {"jobs": self._job_count, "messages": self._totals.get("said", 0)}
        return {
            "totals": {"": totals},
            "runs": self._runs,
            "jobs": self._jobs,
            "comments": old["notes"],
            "account_backoffs": old["holds"],
            "commands": old["commands"],
            "sources": old["sources"],
        }

    def _change(self, issue: Issue, **changes: Any) -> None:
        task = self.tasks.get(issue.id) or Task(issue=issue, cause="it waits for its next run")
        self.tasks[issue.id] = replace(task, issue=issue, **changes)

    def _set_slot(self, issue: Issue, index: int, slot: Slot, **changes: Any) -> None:
        slots = self.tasks[issue.id].slots if issue.id in self.tasks else {}
        self._change(issue, slots=slots | {index: slot}, **changes)

    def _add_history(self) -> None:
        """An issue's first read closes its task, if it has been finished."""
        tracker, old = self._workflow.tracker, self._old
        tracked = {row["issue"]["id"] for section in ("runs", "retries", "chores") for row in old[section].values()}
        for body, was_removed in self._db.execute(_LAST_RUNS).fetchall():
            run = msgspec.json.decode(body, type=RunRecord)
            if not run.ending:
                continue
            location = None if was_removed and run.worker_host else self._location_of(run)
            issue = Issue(
                id=run.issue_id,
                identifier=run.issue_identifier,
                title=run.issue_title,
                url=run.issue_url,
                state=run.state,
                state_type="started",
            )
            has_folder = location is not None and location.folder is not None
            if not has_folder and (was_removed or tracker.is_terminal(run.state)):
                is_forgotten = issue.id not in {*tracked, *old["mail"], *self.tasks}
                if is_forgotten and tracker.provider == "local":  # There another card may get its number.
                    self._change(issue, phase="closed", cause="it was finished", since=run.ending.at)
                continue
            index, slot = run.slot_index, Slot(location=location, agent_kind=run.agent_kind)
            self._set_slot(issue, index, slot, size=run.ensemble_size, since=run.ending.at)
            if tracker.is_active(run.state) or tracker.is_terminal(run.state) or issue.id in tracked:
                continue
            if run.ending.outcome == "success":
                submission = Submission(slot=index, commit=None, verified=False, state=run.state)
                slot = replace(slot, submission=submission, finished=True, conversation=run.progress.session_id)
                self._set_slot(issue, index, slot, phase="review", cause="it was handed back", handed_back=True)
            if self._workflow.workspace.repo:  # That finds its branch, also if the workspace is gone.
                location = location or location_for(self._workflow, issue.identifier, THIS_MACHINE)
                self._job_count += 1
                self._jobs[f"job-{self._job_count}"] = self._wrap_up(issue, location, index, run.ensemble_size, False)

    def _location_of(self, run: RunRecord) -> WorkspaceLocation | None:
        path, host, workflow = run.progress.workspace_path or "", run.worker_host, self._workflow
        is_gone = workflow.worker.disposable if host else not os.path.isdir(path)
        if is_gone:
            return None
        worker = Worker(host, host, "agent" if workflow.worker.driver == "agent" else "ssh") if host else THIS_MACHINE
        name = workspace_name(run.issue_identifier)
        folder = next((each for each in (posixpath.dirname(path), path) if posixpath.basename(each) == name), None)
        return WorkspaceLocation(worker, posixpath.dirname(folder) if folder else path, folder, path)

    def _add_retry(self, retry: _Retry) -> None:
        known = self.tasks.get(retry.issue.id)
        slot = Slot(
            location=retry.site,
            earlier_locations=retry.earlier_sites,
            agent_kind=known.slot(retry.slot).agent_kind if known else self._workflow.base.kind,
            conversation=retry.conversation,
            attempt=retry.attempt,
            retry=retry.timer,
            error=retry.error,
        )
        self._set_slot(retry.issue, retry.slot, slot)

    def _add_run(self, row: Rows) -> Run:
        run = convert(row | {"location": row["site"]}, Run)
        run = replace(run, stop=replace(run.stop, after_turn=False) if run.stop else _UPGRADED)
        if (check := row.get("check")) is not None:
            stage = "answered" if check["result"] and not check["settled"] else "settled"
            handoff = convert(check | {"state": check["arguments"]["status"], "stage": stage}, HandoffProgress)
            run = replace(run, handoff=replace(handoff, result=handoff.result or _CALL_AGAIN))
        slot = Slot(
            location=run.location,
            earlier_locations=convert(row["earlier_sites"], tuple[WorkspaceLocation, ...]),
            agent_kind=run.agent_kind,
            conversation=row["conversation"],
            attempt=run.attempt,
        )
        cause = f"{run.id} was started"
        self._set_slot(run.issue, run.slot, slot, size=run.size, phase="working", cause=cause, since=run.started_at)
        return run

    def _add_side_tables(self, task: Task) -> None:
        old, issue_id = self._old, task.issue.id
        inboxes = {row["slot"]: row["inbox"] for row in old["runs"].values() if row["issue"]["id"] == issue_id}
        waiting = old["mail"].get(issue_id, [])
        by_number = {row["number"]: row for rows in (waiting, *inboxes.values()) for row in rows}
        slots = dict(task.slots)
        for index, inbox in inboxes.items():  # A live run has had all that is not in its inbox.
            owed = [row["number"] for row in (*inbox, *waiting)]
            slots[index] = replace(slots[index], delivered=min(owed) - 1 if owed else self._totals.get("said", 0))
        spent = "SELECT total(input_tokens), total(output_tokens), total(total_tokens), sum(cost_usd) FROM runs"
        read, written, total, cost = self._db.execute(f"{spent} WHERE issue_id = ?", [issue_id]).fetchone()
        live = (run.progress.usage for run in self._runs.values() if run.issue.id == issue_id)
        self._change(
            task.issue,
            slots=slots,
            messages=convert([by_number[number] for number in sorted(by_number)], tuple[IssueMessage, ...]),
            spend=convert(old["tabs"].get(issue_id, {}), IssueSpend),
            usage=sum(live, Usage(int(read), int(written), int(total), cost)),
            cursor=convert(old["cursors"].get(issue_id), CommentCursor | None),
        )

    def _job(self, row: Rows) -> Job:
        issue, location = convert(row["issue"], Issue), convert(row["site"], WorkspaceLocation)
        if row["hook"] == "notify":
            return Notification(issue=issue, owner=Owner(self._project, issue.id), event=row["stdin"])
        if row["hook"] == "before_remove":
            return Removal(issue=issue, owner=Owner(self._project, issue.id), location=location)
        has_subfolder = location.folder not in (None, location.workspace)
        index = int(posixpath.basename(location.workspace)) if has_subfolder else 0
        return self._wrap_up(issue, location, index, index + 1, True)

    def _wrap_up(self, issue: Issue, location: WorkspaceLocation, slot: int, size: int, after_run: bool) -> WrapUp:
        owner = Owner(self._project, issue.id)
        return WrapUp(
            issue=issue, owner=owner, location=location, slot=slot, size=size, run_number=0, after_run=after_run
        )
