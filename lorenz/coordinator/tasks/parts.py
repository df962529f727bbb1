"""The order among the parts of a split issue. Lorenz keeps it itself, since not every tracker has blockers."""

from collections.abc import Mapping

from msgspec.structs import replace

from lorenz.coordinator.draft import Draft
from lorenz.coordinator.records.durable import FollowUp
from lorenz.coordinator.state import Reading, State
from lorenz.model.issue import Blocker, Issue


def with_blockers(state: State, issues: Mapping[str, Issue]) -> dict[str, Issue]:
    """Each with the parts that it waits for, as if the tracker listed them. A part also has its parent's blockers."""
    parts, linked = _parts(state), dict(issues)

    def as_blocker(part_id: str) -> Blocker:
        row = parts[part_id]
        return Blocker(part_id, row.made.identifier if row.made else None, row.state, row.state_type)

    def inherited(parent_id: str) -> list[Blocker]:
        task = state.durable.tasks.get(parent_id)
        copies = (task and task.is_open and task.issue, issues.get(parent_id))  # The later one is fresher.
        by_id = {each.id: each for parent in copies if parent for each in parent.blockers}
        own = [each for each in by_id.values() if each.id not in parts]
        return own + [as_blocker(key) for key in parts if key in by_id and parts[key].parent != parent_id]

    def add(issue_id: str, blockers: list[Blocker]) -> None:
        if issue := linked.get(issue_id):
            known = {issue_id, *(each.id for each in issue.blockers)}
            linked[issue_id] = replace(
                issue, blockers=(*issue.blockers, *(it for it in blockers if it.id not in known))
            )

    for part_id, row in parts.items():
        add(row.parent, [as_blocker(part_id)])
        if part_id in linked:
            add(part_id, [as_blocker(earlier) for earlier in row.after if earlier in parts])
            add(part_id, inherited(row.parent))
    return linked


def unfinished(state: State) -> set[str]:
    """The ids of the parts that are not finished. They are read at each poll."""
    is_terminal = state.workflow.tracker.is_terminal
    return {part_id for part_id, row in _parts(state).items() if not is_terminal(row.state or "")}


def update_states(draft: Draft, readings: Mapping[str, Reading]) -> None:
    for call, row in list(draft.durable.follow_ups.items()):
        if not (row.is_part and row.made and row.made.id in readings):
            continue
        reading = readings[row.made.id]
        if isinstance(reading, Issue) and reading.state != row.state:
            draft.durable.follow_ups[call] = replace(row, state=reading.state, state_type=reading.state_type)
            draft.poll_soon()
        elif reading is None and row.state and row.made.id not in draft.durable.tasks:  # It was deleted.
            draft.durable.follow_ups[call] = replace(row, is_part=False)
            draft.poll_soon()


def _parts(state: State) -> dict[str, FollowUp]:
    return {row.made.id: row for row in state.durable.follow_ups.values() if row.is_part and row.made}
