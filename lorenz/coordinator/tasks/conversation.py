"""Adding to an issue's conversation. The Coordinator never reads it back."""

from typing import Any

from lorenz.coordinator.draft import Draft
from lorenz.coordinator.effects import AddEntry
from lorenz.model.conversation import Entry, EntryKind, fingerprint
from lorenz.model.task import Submission

LORENZ = "lorenz"  # The author of what is no person's and no agent's.


def record(draft: Draft, issue_id: str, kind: EntryKind, author: str, text: str = "", **facts: Any) -> None:
    """`facts` are further fields of the Entry."""
    fields: dict[str, Any] = {"at": draft.now, "generation": draft.durable.tasks[issue_id].generation} | facts
    entry = Entry(issue_id=issue_id, kind=kind, author=author, text=draft.redactor().code(text), **fields)
    draft.effects.append(AddEntry(entry))


def record_copy(draft: Draft, issue_id: str, comment: str) -> None:
    record(draft, issue_id, "copy", LORENZ, fingerprint(comment))


def record_submission(draft: Draft, issue_id: str, submission: Submission, author: str, summary: str) -> None:
    work = draft.durable.tasks[issue_id].slot(submission.slot).work
    record(
        draft,
        issue_id,
        "submission",
        author,
        summary,
        slot=submission.slot,
        commit=submission.commit,
        foundation=work.foundation if work and work.commit == submission.commit else None,
        outcome="verified" if submission.verified else None,
    )
