"""The issues that agents make. Each descends from one that a person made, and that family is limited.

A follow-up is recorded before the tracker has it. Until its id is known its title stands for it, so neither a quick
poll nor a lost answer lets it pass for a person's issue.
"""

from collections.abc import Iterable

from msgspec.structs import replace

from lorenz.coordinator.draft import Draft
from lorenz.coordinator.records.durable import FollowUp
from lorenz.coordinator.state import State
from lorenz.model.issue import Issue
from lorenz.model.messages import CallEnded, FileIssue, Filing, MadeIssue, ToolResult
from lorenz.model.time import DAY_MS

MAX_WAITING = 100  # Past `budget.follow_ups`. Then no more are filed.
UNCONFIRMED_MS = 600_000  # For a filing that no answer or poll has confirmed.
REMEMBERED_MS = 30 * DAY_MS  # For a family of follow-ups with no open task.


def on_file(draft: Draft, request: FileIssue) -> None:
    rows, run = draft.durable.follow_ups, draft.durable.runs.get(request.run)
    if run is None:
        draft.reply(Filing(ToolResult.failure("No issue was made, since this run has ended.")))
        return
    title, after = _plain(request.title), tuple(each.id for each in request.after)
    same = next((call for call, row in rows.items() if (row.parent, row.title) == (run.issue.id, title)), None)
    if same == request.call:  # Web asks again.
        draft.reply(Filing())
    elif same and (made := rows[same].made):
        message = f"{made.identifier} was filed for this issue with that title already, so no other was made."
        draft.reply(
            Filing(ToolResult({"issue": {"id": made.id, "identifier": made.identifier}, "message": message}), made)
        )
        if request.is_part:
            rows[same] = replace(rows[same], is_part=True, after=after)
    elif same and any(same.startswith(call) for each in draft.durable.runs.values() for call in each.calls):
        draft.reply(Filing(ToolResult.failure("An issue with that title is being filed for this issue just now.")))
    else:
        rows.pop(same or "", None)  # That call made none, as far as anyone has seen.
        draft.reply(Filing(_record(draft, request.call, run.issue, title)))
        if request.is_part and request.call in rows:
            rows[request.call] = replace(rows[request.call], is_part=True, after=after)


def _record(draft: Draft, call: str, parent: Issue, title: str) -> ToolResult | None:
    rows, budget = draft.durable.follow_ups, draft.state.workflow.budget
    above = next((row for row in rows.values() if row.made and row.made.id == parent.id), None)
    root, depth = (above.root, above.depth + 1) if above else (MadeIssue(parent.id, parent.identifier), 1)
    number = 1 + sum(row.root.id == root.id for row in rows.values())
    park_reason = None
    if budget.follow_ups and number > budget.follow_ups + MAX_WAITING:
        return ToolResult.failure(f"No issue was made: {number - 1} have come from {root.identifier}. File no more.")
    if budget.follow_up_depth and depth > budget.follow_up_depth:
        park_reason = (
            f"it is {depth} steps from {root.identifier}, and budget.follow_up_depth is {budget.follow_up_depth}"
        )
    elif budget.follow_ups and number > budget.follow_ups:
        park_reason = f"it is follow-up {number} of {root.identifier}, and budget.follow_ups is {budget.follow_ups}"
    park_reason = park_reason and f"the agent of {parent.identifier} filed it; {park_reason}"
    rows[call] = FollowUp(title=title, parent=parent.id, root=root, depth=depth, at=draft.now, park_reason=park_reason)
    return None


def on_call_ended(draft: Draft, ended: CallEnded) -> None:
    if ended.call not in draft.durable.follow_ups:
        return
    if ended.made:
        _confirm(draft, ended.call, ended.made)
    else:
        draft.poll_soon()  # It may have been made all the same.


def on_listed(draft: Draft, issues: Iterable[Issue]) -> None:
    """After a poll, and before anything is started from it."""
    rows = draft.durable.follow_ups
    if unconfirmed := {call: row for call, row in rows.items() if row.made is None}:
        known = {row.made.id for row in rows.values() if row.made} | draft.durable.tasks.keys()
        fresh = {_plain(issue.title): issue for issue in issues if issue.id not in known}
        for call, row in unconfirmed.items():
            issue = fresh.get(row.title)
            if issue and issue.id not in draft.state.polling.candidates:
                _confirm(draft, call, MadeIssue(fresh.pop(row.title).id, issue.identifier))
            elif draft.now - row.at > UNCONFIRMED_MS:
                del rows[call]
    lasting = {row.root.id for row in rows.values() if _is_still_needed(draft, row)}
    for call in [call for call, row in rows.items() if row.root.id not in lasting]:
        del rows[call]


def _is_still_needed(draft: Draft, row: FollowUp) -> bool:
    tasks = draft.durable.tasks
    has_task = row.made is not None and row.made.id in tasks
    return has_task or row.parent in tasks or draft.now - row.at < REMEMBERED_MS


def _confirm(draft: Draft, call: str, made: MadeIssue) -> None:
    row = draft.durable.follow_ups[call] = replace(draft.durable.follow_ups[call], made=made)
    if row.park_reason or row.is_part:
        draft.confirm(made.id)  # The read parks it, or gives a part's state.


def pop_park_reason(draft: Draft, issue_id: str) -> str | None:
    """Why a new follow-up must be parked. It is returned only once."""
    for call, row in draft.durable.follow_ups.items():
        if row.park_reason and row.made and row.made.id == issue_id:
            draft.durable.follow_ups[call] = replace(row, park_reason=None)
            return row.park_reason
    return None


def made_by(state: State, issue_id: str) -> tuple[str, ...]:
    return tuple(row.made.id for row in state.durable.follow_ups.values() if row.parent == issue_id and row.made)


def forget(draft: Draft, issue_id: str) -> None:
    """Detach the follow-ups of a deleted card, since another card now has its id."""
    former = f"{issue_id} (deleted)"
    for call, row in list(draft.durable.follow_ups.items()):
        draft.durable.follow_ups[call] = replace(
            row,
            parent=former if row.parent == issue_id else row.parent,
            root=replace(row.root, id=former) if row.root.id == issue_id else row.root,
        )


def _plain(title: str) -> str:
    return " ".join(title.casefold().split())[:500]
