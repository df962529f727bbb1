"""Makes a part of an issue."""

from collections.abc import Callable

from lorenz.model.json_values import dig
from lorenz.remote.errors import acknowledgement, best_effort
from lorenz.sdk import NewIssue
from lorenz.tracker.issues import is_inherited
from lorenz.tracker.linear import queries
from lorenz.tracker.linear.api import Api
from lorenz.tracker.linear.moving import find_issue, find_state
from lorenz.tracker.linear.reading import is_delegated_to
from lorenz.tracker.tools import present


def create_part(api: Api, new: NewIssue, state: str, assignee: str | None, made: Callable[[str, str], None]) -> None:
    """`assignee` is the user whose issues Lorenz runs."""
    parent = find_issue(api, queries.PARENT, new.parent.id)
    team = parent["team"]
    # Such a team would close the parent with its last sub-issue, before the parent's own work has landed.
    closes_parents = bool(team.get("autoCloseParentIssues"))
    fields = present(
        title=new.title,
        description=new.body or None,
        teamId=team["id"],
        stateId=find_state(api, team["id"], state)["id"],
        projectId=dig(parent, "project", "id"),
        assigneeId=dig(parent, "assignee", "id"),
        delegateId=dig(parent, "delegate", "id")
        if is_delegated_to(parent, assignee)
        else None,  # Not to another agent.
        priority=new.parent.priority,
        labelIds=[label["id"] for label in parent["labels"]["nodes"] if is_inherited(label["name"])],
        parentId=None if closes_parents else parent["id"],
    )
    created = api.run(queries.CREATE, input=fields)
    with acknowledgement():
        part_id, identifier = created["issue"]["id"], created["issue"]["identifier"]
    made(part_id, identifier)
    relations = [(blocker, "blocks") for blocker in new.blockers]
    if closes_parents:
        relations.append((parent["id"], "related"))
    for other, kind in relations:
        with best_effort(f'the "{kind}" relation to {identifier}'):
            api.run(queries.RELATE, input={"issueId": other, "type": kind, "relatedIssueId": part_id})
