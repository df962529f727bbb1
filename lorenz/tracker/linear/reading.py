"""From Linear's nodes to issues and comments."""

from datetime import datetime
from typing import Any

import msgspec
from msgspec.structs import replace

from lorenz.model.json_values import first_text
from lorenz.remote.errors import RemoteError
from lorenz.remote.signature import is_signed
from lorenz.sdk import Issue, TrackerError
from lorenz.tracker.issues import STATE_TYPES, from_record
from lorenz.tracker.linear import queries
from lorenz.tracker.linear.api import Api

BEGINNING = "1970-01-01T00:00:00.000Z"  # A comment cursor is the time at which the newest comment was made.


class Author(msgspec.Struct):
    name: str | None = None
    app: bool = False


class CommentNode(msgspec.Struct, rename="camel"):
    id: str
    body: str
    created_at: datetime
    user: Author | None
    bot_actor: Author | None
    external_user: Author | None

    @property
    def at(self) -> int:
        return round(self.created_at.timestamp() * 1000)

    @property
    def author(self) -> str:
        return next(
            (who.name for who in (self.user, self.external_user, self.bot_actor) if who and who.name), "unknown"
        )

    @property
    def steers(self) -> bool:
        is_by_member = self.user and not self.user.app and not self.bot_actor
        return bool(is_by_member and self.body.strip() and not is_signed(self.body))


def read_issue(api: Api, node: dict[str, Any], assignee: str | None) -> Issue:
    """It has all its labels and blockers, or else it is not returned: one that is missed could start it wrongly."""
    labels = api.nodes("issue.labels", queries.LABELS, node.get("labels") or {}, id=node["id"])
    relations = api.nodes(
        "issue.inverseRelations", queries.RELATIONS, node.get("inverseRelations") or {}, id=node["id"]
    )
    try:
        blockers = [_with_known_type(link["issue"]) for link in relations if link["type"].strip().lower() == "blocks"]
        times = [comment["createdAt"] for end in ("firstComment", "lastComment") for comment in node[end]["nodes"]]
        record: dict[str, Any] = _with_known_type(node) | {"labels": labels, "blockers": blockers}
        record["issueEventCursor"] = max([BEGINNING, *times])
    except (KeyError, TypeError, AttributeError) as error:
        raise TrackerError(f"a field is missing or of the wrong type ({error})") from None
    if record["state"]["type"] not in STATE_TYPES:
        raise TrackerError(f'its state has the unknown type "{record["state"]["type"]}"')
    issue = from_record(record, None if is_delegated_to(node, assignee) else assignee)
    return replace(issue, archived=True, assigned_to_worker=False) if node.get("archivedAt") else issue


def is_delegated_to(node: dict[str, Any], user: str | None) -> bool:
    """An issue that is given to an app keeps its assignee, and has the app as its delegate."""
    return bool(user and (first_text(node, "delegate.id") or "").lower() == user.lower())


def read_comments(api: Api, issue_id: str, since: str = BEGINNING, first_page: Any = None) -> list[CommentNode]:
    """Oldest first."""
    nodes = api.nodes("issue.comments", queries.COMMENTS, first_page, id=issue_id, since=since)
    try:
        return sorted(msgspec.convert(nodes, list[CommentNode]), key=lambda comment: comment.at)
    except msgspec.ValidationError as error:
        raise RemoteError(f"linear sent a comment that can't be read: {error}") from None


def _with_known_type(issue: dict[str, Any]) -> dict[str, Any]:
    kind = issue["state"]["type"].strip().lower()
    return issue | {"state": issue["state"] | {"type": "canceled" if kind == "duplicate" else kind}}
