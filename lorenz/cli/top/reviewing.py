"""Reviewing work in the terminal view: what the person has read and marked, and what may then land."""

from collections.abc import Iterable, Sequence

from lorenz.cli.text import cell
from lorenz.cli.top.view import Row, RowKey


class ReviewState:
    """The diffs that the person has read, the rows that they have marked, and the texts that they have not sent."""

    def __init__(self) -> None:
        self.drafts: dict[tuple[str, int | None], str] = {}  # By issue id, and slot if it is for only one.
        self._read: dict[RowKey, str] = {}  # The commit whose diff was shown last.
        self._marks: dict[str, tuple[int, str]] = {}  # A slot and its commit, by issue id, as only one slot can land.

    def remember_diff(self, row: Row) -> None:
        if row.landable:
            self._read[row.key] = row.landable

    def toggle_mark(self, row: Row) -> None:
        if self.marked([row]):
            self.unmark([row])
        elif row.landable:
            self._marks[row.issue.id] = row.slot, row.landable

    def unmark(self, rows: Iterable[Row]) -> None:
        for row in rows:
            self._marks.pop(row.issue.id, None)

    def marked(self, rows: Iterable[Row]) -> list[Row]:
        """A mark is for one commit, so it does not pass to newer work."""
        marks = ((row, self._marks.get(row.issue.id)) for row in rows)
        return [row for row, mark in marks if mark and mark[0] == row.slot and row.offers(mark[1])]

    def landing_refusal(self, rows: Iterable[Row]) -> str | None:
        """Why these rows cannot be landed now."""
        for row in rows:
            if not row.landable:
                return nothing_to_land(row)
            if (read := self._read.get(row.key)) and not row.offers(read):
                return (
                    f"{cell(row.name)} is now at {row.landable[:8]}, and the diff that you read was of {read[:8]}. "
                    "Press f on it to read the new one."
                )
        return None


def nothing_to_land(row: Row) -> str:
    """The cause, and what to do about it."""
    name, task = cell(row.name), row.task
    if row.kind == "gone":
        return f"{name} is no longer in the list."
    if not row.has_delivery:
        return "The workflow has no `delivery`, so Lorenz lands nothing. Add `delivery: {approval: person}` to it."
    if task.phase == "landing":
        return f"{name} is approved already: {cell(task.detail)}"
    if task.phase == "checking" and task.pull and not row.run:
        return f"{name} is being checked. `lorenz land {cell(row.issue.identifier)}` approves it ahead of that."
    if task.phase == "checking":
        return f"{name} is with its reviewer. `lorenz land {cell(row.issue.identifier)}` does not wait for that."
    if task.phase not in ("review", "parked"):
        return f"{name} has not been handed off yet. Press w to see where it stands."
    if not task.needs_you:
        return f"{name} can't be landed now: {cell(task.detail)}"
    return f"{name} has no commit to land. Press b to have its agent go on."


def with_blockers(asked_for: Sequence[Row], rows: Sequence[Row]) -> list[Row]:
    """Those rows, each after the blockers that still need an approval. The daemon names any that can't have one."""
    can_join = (row for row in rows if row.landable and row.submission and row.task.phase != "landing")
    by_issue = {row.issue.id: row for row in can_join if row.slot == row.task.choice or not row.is_one_of_several}
    by_issue |= {row.issue.id: row for row in asked_for}
    ordered: list[Row] = []

    def add(issue_id: str) -> None:
        if row := by_issue.pop(issue_id, None):
            for blocker in row.task.builds_on:
                add(blocker)
            ordered.append(row)

    for row in asked_for:
        add(row.issue.id)
    return ordered
