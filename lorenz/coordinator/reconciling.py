"""Bringing runs, retries and workspaces in line with what the tracker says now."""

from collections import defaultdict

from msgspec.structs import replace

from lorenz.coordinator import running
from lorenz.coordinator.draft import Draft
from lorenz.coordinator.gates import unwanted
from lorenz.coordinator.starting import site_for
from lorenz.coordinator.state import Chore, Retry, Run, Site
from lorenz.model.issue import Issue, state_key
from lorenz.model.messages import DISPATCHER, TRACKER, Fetch, Fetched, ListWorkspaces, Stop, Workspaces
from lorenz.model.routing import ensemble_size
from lorenz.model.runs import Worker
from lorenz.model.settings import HookName, TrackerSettings

SWEEP = "sweep"
READ_AGAIN_MS = 2000
READS_BETWEEN_TURNS = 30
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
        for run in runs[issue_id]:
            if isinstance(reading, str):
                _wait_for_tracker(draft, run, reading)
            elif state.workflow_of(run).tracker == tracker:
                _reconcile_run(draft, run, reading, fresh)
        if fresh and not isinstance(reading, str) and tracker == state.workflow.tracker:
            _reconcile_park(draft, issue_id, reading, runs[issue_id])
            if retries[issue_id] and not state.has_chore(issue_id):
                _reconcile_retries(draft, retries[issue_id], reading, has_runs=bool(runs[issue_id]))


def _why_unwanted(issue: Issue | None, tracker: TrackerSettings) -> tuple[str, str] | None:
    """The event log's word for it, and the cause in full."""
    if issue is None:
        return "missing", "the tracker no longer has it"
    if refusal := unwanted(issue, tracker):
        return "unrouted" if refusal.reason == "unassigned" else refusal.reason, refusal.detail
    return None


def _reconcile_run(draft: Draft, run: Run, issue: Issue | None, fresh: bool) -> None:
    contact = draft.state.contacts.get(run.id)
    waiting = contact is not None and running.awaits_clearance(contact)
    if issue:
        run = draft.change_run(run, issue=issue)
    if why := _why_unwanted(issue, draft.state.workflow_of(run).tracker):
        if run.stop is None:
            its_own_move = issue is not None and bool(run.wrote or run.calls or waiting)
            draft.log("run_reconciled", f"{run.issue.identifier} {why[0]}", run.issue.id)
            running.stop(draft, run, Stop(why[1], "success" if its_own_move else "canceled", its_own_move))
    elif fresh:
        draft.change_run(run, wrote=False)
        if contact and waiting:
            cleared = contact.report.progress.turn_count
            draft.state.contacts[run.id] = replace(contact, cleared=cleared, failed_reads=0, read_again=None)
            running.send_orders(draft, run.id)


def _wait_for_tracker(draft: Draft, run: Run, fault: str) -> None:
    """A failed read stops no turn and fails no run. It only delays the next turn, and not for ever."""
    contact = draft.state.contacts.get(run.id)
    if not contact or not running.awaits_clearance(contact) or contact.read_again:
        return
    if contact.failed_reads >= READS_BETWEEN_TURNS:
        running.stop(draft, run, Stop(draft.redact(f"its issue could not be read: {fault}"), "success", True))
    else:
        again = draft.timer(READ_AGAIN_MS)
        draft.state.contacts[run.id] = replace(contact, failed_reads=contact.failed_reads + 1, read_again=again)


def _reconcile_park(draft: Draft, issue_id: str, issue: Issue | None, runs: list[Run]) -> None:
    park = draft.books.parked.get(issue_id)
    if park is None or (issue and state_key(issue.state) == state_key(park.issue.state)):
        return
    if issue and any(run.wrote or run.calls for run in runs):
        draft.books.parked[issue_id] = replace(park, issue=issue)  # Its agent's last move, not a person's.
        return
    del draft.books.parked[issue_id]
    draft.log(
        "issue_unparked", f"{park.issue.identifier} {f'moved to {issue.state}' if issue else 'missing'}", issue_id
    )
    draft.poll_soon()


def _reconcile_retries(draft: Draft, retries: dict[str, Retry], issue: Issue | None, has_runs: bool) -> None:
    state = draft.state
    why = _why_unwanted(issue, state.workflow.tracker)
    if issue and not why:
        size = ensemble_size(issue, state.workflow)
        unlisted = issue.id not in state.polling.candidates and not state.polling.error
        for key, retry in retries.items():
            # The tracker may hold an active issue back from its candidates, for a reason of its own.
            if retry.slot >= size or (unlisted and (state.polling.last_at or 0) > retry.timer.due_at + UNLISTED_MS):
                del draft.books.retries[key]
            else:
                draft.books.retries[key] = replace(retry, issue=issue, stopped=False)
        return
    assert why
    if why[0] == "terminal" and has_runs:
        # Every slot's workspace goes together, when the last run has ended.
        draft.books.retries |= {key: replace(retry, stopped=True) for key, retry in retries.items()}
        return
    for key in retries:
        del draft.books.retries[key]
    known = next(iter(retries.values())).issue
    sites = {(retry.site.worker.host, retry.site.folder): retry.site for retry in retries.values() if retry.site.folder}
    if issue and why[0] == "terminal":
        draft.books.mail.pop(issue.id, None)
        for site in sites.values():
            add_chore(draft, "before_remove", issue, site)
    if why[0] == "terminal" and sites:
        draft.log("workspace_cleanup", f"{known.identifier} terminal", known.id)
    elif not all(retry.stopped for retry in retries.values()):
        draft.log("run_reconciled", f"{known.identifier} {why[0]}", known.id)


def add_chore(draft: Draft, hook: HookName, issue: Issue, site: Site) -> None:
    draft.change_totals(chores=draft.books.totals.chores + 1)
    draft.books.chores[f"chore-{draft.books.totals.chores}"] = Chore(hook, issue, site)


def advance(draft: Draft) -> None:
    """At the start, find the workspaces of issues that were finished while no daemon looked."""
    state = draft.state
    if not state.swept:
        state.swept = True
        if state.workflow.workspace.isolation != "none" and not state.options.dry_run:
            draft.ask(SWEEP, DISPATCHER, lambda id: ListWorkspaces(id, state.workflow.workspace.root))


def on_workspaces(draft: Draft, answer: Workspaces) -> None:
    if not draft.answered(answer.id)[0]:
        return
    if answer.error:
        draft.log("startup_workspace_cleanup_failed", answer.error)
    elif answer.identifiers:
        draft.ask(SWEEP, TRACKER, lambda id: Fetch(id, draft.state.workflow.tracker, answer.identifiers))


def on_swept(draft: Draft, question: Fetch, answer: Fetched) -> None:
    state, books = draft.state, draft.books
    if answer.error:
        draft.log("startup_workspace_cleanup_failed", answer.error)
    if answer.error or question.tracker != state.workflow.tracker:
        return
    held = (*state.issues_in_hand().values(), *(chore.issue for chore in books.chores.values()))
    unheld = {*(question.ids or ())} - {issue.identifier for issue in held}
    finished = [
        issue
        for issue in answer.listing.issues
        if issue.identifier in unheld and question.tracker.is_terminal(issue.state)
    ]
    for issue in finished:
        if (site := site_for(state.workflow, issue, Worker("local"))).folder:
            add_chore(draft, "before_remove", issue, site)
    if finished:
        draft.log("startup_workspace_cleanup", f"terminal={len(finished)}")
