"""Parking is the one way that an issue waits for a person, who is told."""

import posixpath

import orjson
from msgspec.structs import replace

from lorenz.coordinator import budgets
from lorenz.coordinator.draft import Draft
from lorenz.coordinator.orders import stop
from lorenz.coordinator.state import Chore, Park, Run, Site
from lorenz.model.issue import Issue, state_key
from lorenz.model.messages import TRACKER, NotePosted, PostNote, Stop
from lorenz.model.runs import THIS_MACHINE
from lorenz.model.time import iso

NOTE = "note"
MAX_NOTIFY_BACKLOG = 200
MISSING_MS = 60_000


def park(draft: Draft, issue: Issue, reason: str) -> None:
    draft.books.parked[issue.id] = Park(issue, reason, draft.now)
    draft.log("issue_parked", f"{issue.identifier} {reason}", issue.id)
    way_out = f"Change its state, or run `lorenz retry {issue.identifier}`, to go on."
    note(draft, issue, "Lorenz has parked this issue:", reason, way_out)
    notify(draft, "issue_parked", issue, reason)


def enforce_budget(draft: Draft, issue: Issue) -> None:
    """For an issue that was just read, and is still wanted."""
    state = draft.state
    if any(run.check and not run.check.settled for run in state.runs_of(issue.id)):
        return  # The check costs no tokens, and may finish the issue. No turn starts meanwhile.
    if issue.id not in draft.books.parked and (reason := budgets.exhausted(state, issue)):
        park(draft, issue, reason)
    if reason := budgets.overspent(state, issue):
        for run in state.runs_of(issue.id):
            stop(draft, run, Stop(reason, after_turn=True, resume=True))


def reconcile(draft: Draft, issue_id: str, issue: Issue | None, runs: list[Run]) -> None:
    parked = draft.books.parked.get(issue_id)
    if parked is None:
        return
    # A rebase or a sync takes a card away for a moment.
    missed = None if issue else parked.missed or draft.timer(MISSING_MS)
    parked = draft.books.parked[issue_id] = replace(parked, missed=missed)
    if (missed and not missed.is_due(draft.now)) or (issue and state_key(issue.state) == state_key(parked.issue.state)):
        return
    if issue and any(run.wrote or run.calls for run in runs) and draft.state.workflow.tracker.is_active(issue.state):
        draft.books.parked[issue_id] = replace(parked, issue=issue)  # Its agent's last move, not a person's.
        return
    del draft.books.parked[issue_id]
    if issue:
        budgets.renew(draft, issue_id)
    change = f"moved to {issue.state}" if issue else "missing"
    draft.log("issue_unparked", f"{parked.issue.identifier} {change}", issue_id)
    draft.poll_soon()


def note(draft: Draft, issue: Issue, lead: str, quoted: str, advice: str) -> None:
    """A tracker comment. What it quotes may be an agent's, so it is fenced."""
    fenced = " ".join(draft.redact(quoted).replace("```", "'''").split())[:1200]
    key = f"{draft.now}-{draft.state.incarnation}-{len(draft.books.notes)}-{issue.id}"
    draft.books.notes[key] = (issue, f"{lead}\n\n```\n{fenced}\n```\n\n{advice}")


def advance(draft: Draft) -> None:
    state = draft.state
    if draft.books.notes and NOTE not in state.questions and not state.options.dry_run:
        key, (issue, markdown) = next(iter(draft.books.notes.items()))
        draft.ask(NOTE, TRACKER, lambda _: PostNote(key, state.workflow.tracker, issue, markdown))


def on_posted(draft: Draft, posted: NotePosted) -> None:
    draft.answered(posted.id)
    draft.books.notes.pop(posted.id, None)


def notify(draft: Draft, event: str, issue: Issue, message: str, **details: object) -> None:
    workflow = draft.state.workflow
    if "notify" not in workflow.hooks.scripts:
        return
    if sum(chore.hook == "notify" for chore in draft.books.chores.values()) >= MAX_NOTIFY_BACKLOG:
        draft.log("notify_failed", f"{issue.identifier} {event} was dropped: hooks.notify is not keeping up", issue.id)
        return
    about = {key: getattr(issue, key) for key in ("id", "identifier", "title", "state", "url")}
    payload = {"event": event, "at": iso(draft.now), "message": draft.redact(message), "issue": about, **details}
    folder = posixpath.dirname(workflow.path)
    draft.add_chore(Chore("notify", issue, Site(THIS_MACHINE, folder, None, folder), orjson.dumps(payload).decode()))
