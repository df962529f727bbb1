"""Bringing runs, retries and workspaces in line with what the tracker says now."""

from collections import defaultdict

from msgspec.structs import replace

from lorenz.coordinator import budgets, handoffs, hearing, parking, running
from lorenz.coordinator.draft import Draft
from lorenz.coordinator.gates import unwanted
from lorenz.coordinator.orders import stop
from lorenz.coordinator.state import Chore, Retry, Run
from lorenz.model.issue import Issue
from lorenz.model.messages import Stop
from lorenz.model.routing import ensemble_size
from lorenz.model.settings import TrackerSettings

READ_AGAIN_MS = 2000
LAST_READS = 7
UNLISTED_MS = 60_000


def reconcile(draft: Draft, readings: dict[str, Issue | str | None], tracker: TrackerSettings) -> None:
    """A reading is the issue, or why it could not be read, or None if it is gone."""
    state, books = draft.state, draft.books
    runs: dict[str, list[Run]] = defaultdict(list)
    retries: dict[str, dict[str, Retry]] = defaultdict(dict)
    for run in books.runs.values():
        runs[run.issue.id].append(run)
    for key, retry in books.retries.items():
        retries[retry.issue.id][key] = retry

    for issue_id, reading in readings.items():
        # A read that began before the latest need for one may miss what caused that need.
        fresh = issue_id not in state.to_confirm
        if isinstance(reading, Issue):
            hearing.notice(draft, reading)
            if fresh and not unwanted(reading, tracker):
                parking.enforce_budget(draft, reading)
        for run in (books.runs[run.id] for run in runs[issue_id]):
            if isinstance(reading, str):
                _wait_for_tracker(draft, run, reading)
            elif state.workflow_of(run).tracker == tracker:
                _reconcile_run(draft, run, reading, fresh)
        if fresh and not isinstance(reading, str) and tracker == state.workflow.tracker:
            parking.reconcile(draft, issue_id, reading, runs[issue_id])
            if retries[issue_id] and not state.has_chore(issue_id):
                _reconcile_retries(draft, retries[issue_id], reading, has_runs=bool(runs[issue_id]))


def _why_unwanted(issue: Issue | None, tracker: TrackerSettings) -> tuple[str, str] | None:
    """The event log's word for it, and the cause in full."""
    if issue is None:
        return "missing", "the tracker no longer lists it"
    if refusal := unwanted(issue, tracker):
        return "unrouted" if refusal.reason == "unassigned" else refusal.reason, refusal.detail
    return None


def _reconcile_run(draft: Draft, run: Run, issue: Issue | None, fresh: bool) -> None:
    contact = draft.state.contacts.get(run.id)
    waiting = contact is not None and running.awaits_clearance(contact)
    if issue:
        run = draft.change_run(run, issue=issue)
    if contact and contact.missed != (issue is None):
        # A rebase or a sync takes a card away for a moment, so "gone" takes two reads.
        again = None if issue else draft.timer(READ_AGAIN_MS)
        contact = draft.state.contacts[run.id] = replace(contact, missed=issue is None, read_again=again)
    if issue is None and (contact is None or contact.read_again):
        return
    if why := _why_unwanted(issue, draft.state.workflow_of(run).tracker):
        if run.stop is None:
            its_own_move = issue is not None and bool(run.wrote or run.calls or waiting)
            draft.log("run_reconciled", f"{run.issue.identifier} {why[0]}", run.issue.id)
            stop(draft, run, Stop(why[1], "success" if its_own_move else "canceled", its_own_move))
    elif fresh:
        handoffs.move(draft, draft.change_run(run, wrote=False))
        if contact and waiting:
            turns = contact.report.progress.turn_count
            draft.state.contacts[run.id] = replace(contact, confirmed=turns, failed_reads=0, read_again=None)
            running.clear_next_turn(draft, run.id)


def _wait_for_tracker(draft: Draft, run: Run, fault: str) -> None:
    """A failed read stops no turn and fails no run. It only delays the next turn."""
    contact = draft.state.contacts.get(run.id)
    if not contact or not running.awaits_clearance(contact) or contact.read_again:
        return
    is_awaited = draft.state.intent != "run" or draft.state.options.once  # Someone waits for the daemon to exit.
    if is_awaited and contact.failed_reads >= LAST_READS:
        stop(draft, run, Stop(draft.redact(f"its issue could not be read: {fault}"), "success", True))
    else:
        again = draft.timer(READ_AGAIN_MS * min(contact.failed_reads + 1, 15))
        draft.state.contacts[run.id] = replace(contact, failed_reads=contact.failed_reads + 1, read_again=again)


def _reconcile_retries(draft: Draft, retries: dict[str, Retry], issue: Issue | None, has_runs: bool) -> None:
    state = draft.state
    why = _why_unwanted(issue, state.workflow.tracker)
    state.demand_changed |= any(retry.site.worker.host for retry in retries.values())
    if issue and not why:
        size = ensemble_size(issue, state.workflow)
        unlisted = issue.id not in state.polling.candidates and not state.polling.error
        for key, retry in retries.items():
            # The tracker may hold an active issue back from its candidates, for a reason of its own.
            if retry.slot >= size or (unlisted and (state.polling.last_at or 0) > retry.timer.due_at + UNLISTED_MS):
                del draft.books.retries[key]
                if unlisted and not has_runs:
                    draft.books.cursors.pop(issue.id, None)
            else:
                draft.books.retries[key] = replace(retry, issue=issue, stopped=False)
        return
    assert why
    if why[0] in ("terminal", "inactive") and has_runs:
        # Its slots finish together, when the last run has ended.
        draft.books.retries |= {key: replace(retry, stopped=True) for key, retry in retries.items()}
        return
    for key in retries:
        del draft.books.retries[key]
    known = next(iter(retries.values())).issue
    visited = (site for retry in retries.values() for site in (*retry.earlier_sites, retry.site))
    sites = {(site.worker.host, site.folder): site for site in visited if site.folder}
    if not has_runs:
        draft.books.cursors.pop(known.id, None)
    if issue and why[0] in ("terminal", "inactive") and not has_runs and any(it.succeeded for it in retries.values()):
        parking.notify(draft, "issue_finished", issue, f"moved to {issue.state}")
    if issue and why[0] == "terminal":
        draft.books.mail.pop(issue.id, None)
        budgets.renew(draft, issue.id)
        for site in sites.values():
            draft.add_chore(Chore("before_remove", issue, site))
    if why[0] == "terminal" and sites:
        draft.log("workspace_cleanup", f"{known.identifier} terminal", known.id)
    elif not all(retry.stopped for retry in retries.values()):
        draft.log("run_reconciled", f"{known.identifier} {why[0]}", known.id)
