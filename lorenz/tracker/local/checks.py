"""What `lorenz doctor` says of a board, and the states that suit one."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from lorenz.model.issue import is_cancellation, state_key
from lorenz.sdk import Finding, Listing, TrackerError, TrackerSettings
from lorenz.tracker.issues import workflow_states
from lorenz.tracker.local import formats
from lorenz.tracker.local.board import Board
from lorenz.tracker.local.card import flow_list
from lorenz.tracker.local.formats.base import Format, ToolFormat
from lorenz.tracker.local.statuses import CANCELLED, DONE, IN_PROGRESS, REVIEW, counterpart, meaning

# Files with these names are plainly no cards.
DOCUMENTS = ("readme.md", "agents.md", "claude.md", "gemini.md", "taskmd_spec.md", "workflow.md")


class States(NamedTuple):
    """The states to write into a workflow for a board."""

    active: Sequence[str] = ("Todo", "In Progress")
    terminal: Sequence[str] = ("Done", "Cancelled")
    review_state: str = "Review"
    done_state: str = "Done"


def suitable_states(format: Format) -> States:
    if not (columns := [column for column in format.statuses if meaning(column) != CANCELLED]):
        return States()
    done, review = counterpart(DONE, columns) or columns[-1], counterpart(REVIEW, columns) or "Review"
    later = [column for column in columns[1:] if column not in (format.first_status, review, done)]
    started = counterpart(IN_PROGRESS, columns) or next(iter(later), None)
    cancelled = next(filter(is_cancellation, format.statuses), "Cancelled")
    return States([format.first_status, *filter(None, [started])], [done, cancelled], review, done)


def findings(board: Board, tracker: TrackerSettings, done_state: str | None = None) -> Iterator[Finding]:
    """`done_state` is that of the workflow's `delivery`."""
    try:
        listing, skipped = board.listing(), board.skipped()
    except TrackerError as error:
        yield Finding("scope", "error", str(error))
        return
    yield _scope(board, listing, tracker)
    yield from (Finding("card", "warning", fault) for fault in listing.unreadable.values())
    for path, warning in skipped.items():
        yield Finding("skipped", "ok" if os.path.basename(path).lower() in DOCUMENTS else "warning", warning)
    if board.tool:
        yield from _columns(board.tool, tracker, done_state)
    elif skipped and (tool := formats.likely_tool(board.path, board.id_prefix)):
        cause = f"{board.path} has files of {formats.TOOLS[tool].title}, but is read as Lorenz's own board"
        yield Finding("format", "warning", f"{cause}. To use those, set the tracker's `format: {tool}`.")
    yield from _near_misses(listing, tracker)


def _scope(board: Board, listing: Listing, tracker: TrackerSettings) -> Finding:
    path = board.path
    if not os.path.isdir(path):
        return Finding("scope", "warning", f"{path} does not exist. `lorenz add` makes it; or mend `path`.")
    if not os.access(path, os.W_OK):
        return Finding("scope", "error", f"Lorenz may not write in {path}, so no card could move. Allow it to.")
    active = sum(tracker.is_active(issue.state) and issue.assigned_to_worker for issue in listing.issues)
    kind = f", a board of {board.tool.title}" if board.tool else ""
    return Finding("scope", "ok", f"{len(listing.issues)} card(s) in {path}{kind}. Agents may take {active}.")


def _columns(tool: ToolFormat, tracker: TrackerSettings, done_state: str | None) -> Iterator[Finding]:
    """Whether the workflow's states are the board's."""
    columns, suitable = tool.statuses, suitable_states(tool)
    has = f"The board's statuses are {', '.join(columns)}"

    def lacks(state: str) -> bool:
        return not counterpart(state, columns)

    if missing := list(filter(lacks, tracker.active_states)):
        fix = f"Set the tracker's `active_states: {flow_list(suitable.active)}`."
        is_idle = len(missing) == len(tracker.active_states)
        yield Finding("states", "error" if is_idle else "warning", f"{has}, and none is {' or '.join(missing)}. {fix}")
    if not any(meaning(state) == meaning(suitable.done_state) for state in tracker.terminal_states):
        fix = f"Set the tracker's `terminal_states: {flow_list(suitable.terminal)}`."
        yield Finding("states", "warning", f"A card in {suitable.done_state} would not count as finished. {fix}")
    for key, state in (("review_state", tracker.review_state), ("done_state", done_state)):
        if not state or not lacks(state):
            continue
        fix = f"Add it to `statuses` in {tool.config.path or 'the settings of ' + tool.title}"
        if not lacks(better := getattr(suitable, key)):
            fix = f"Set `delivery.{key}: {better}`"
        if tool.has_fixed_statuses:
            yield Finding("states", "error", f"{has}, so no card could move to {state}. {fix}.")
        else:
            yield Finding("states", "warning", f"{has}, so {tool.title} has no column for {state}. {fix}.")


def _near_misses(listing: Listing, tracker: TrackerSettings) -> Iterator[Finding]:
    """Finds statuses that nearly match a state, such as `To Do` for a workflow that waits for `Todo`."""
    known = workflow_states(tracker)
    for status, count in Counter(issue.state for issue in listing.issues).items():
        if state_key(status) in map(state_key, known):
            continue
        for key, states in (("active_states", tracker.active_states), ("terminal_states", tracker.terminal_states)):
            if like := counterpart(status, states):
                cause = f"{count} card(s) have the status {status}, which is not the workflow's {like}"
                yield Finding(
                    "states", "warning", f"{cause}. Set the tracker's `{key}: {flow_list([*states, status])}`."
                )
