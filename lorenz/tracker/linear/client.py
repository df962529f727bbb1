"""The `linear` tracker."""

import re
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

from lorenz.model.time import iso
from lorenz.sdk import Comment, Finding, Listing, NewComments, TrackerClient, TrackerError, TrackerSettings
from lorenz.tracker.linear import queries
from lorenz.tracker.linear.api import Api, NotFound
from lorenz.tracker.linear.reading import read_comments, read_issue
from lorenz.tracker.remote.checks import check_states, run_checks
from lorenz.tracker.remote.errors import RemoteError
from lorenz.tracker.remote.paging import MAX_ITEMS
from lorenz.tracker.remote.signature import is_signed

UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.I)
IDENTIFIER = re.compile(r"[A-Za-z0-9]{1,16}-[0-9]{1,9}")
BATCH = 50
LABEL_REFRESH_SECONDS = 300


class LinearClient(TrackerClient):
    def __init__(self, settings: TrackerSettings) -> None:
        super().__init__(settings)
        self.api = Api(settings.endpoint, settings.api_key or "")
        self._viewer_id: str | None = None
        self._labelled: tuple[list[str], float] | None = None  # The slugs, and when they were looked up.

    def by_states(self, states: Sequence[str]) -> Listing:
        if not states:
            return Listing()
        named = [{"name": {"eqIgnoreCase": state}} for state in states]
        wanted = {"project": {"slugId": {"in": self._slugs()}}, "state": {"or": named}}
        return self._listing(self.api.nodes("issues", queries.POLL, filter=wanted))

    def by_ids(self, ids: Sequence[str]) -> Listing:
        names = list(dict.fromkeys(name.lower() if UUID.fullmatch(name) else name for name in ids))
        if len(names) > MAX_ITEMS:
            detail = f"items={len(names)} max_items={MAX_ITEMS}"
            raise TrackerError(f"linear_pagination_item_limit_exceeded: issuesByIds {detail}. Remove old workspaces.")
        uuids = list(filter(UUID.fullmatch, names))
        found: dict[str, Any] = {}
        for start in range(0, len(uuids), BATCH):
            batch = uuids[start : start + BATCH]
            nodes = self.api.nodes("issuesByIds", queries.BY_IDS, ids=batch, first=len(batch))
            found |= {_id(node): node for node in nodes}
        for name in filter(IDENTIFIER.fullmatch, names):
            with suppress(NotFound):
                found[name] = self.api.run(queries.ISSUE, id=name.upper())
        return self._listing(found[name] for name in names if name in found)

    def new_comments(self, issue_id: str, cursor: str) -> NewComments:
        nodes = read_comments(self.api, issue_id, cursor)
        by_people = (node for node in nodes if node.is_by_member and node.body.strip() and not is_signed(node.body))
        comments = tuple(Comment(node.at, node.author, node.body) for node in by_people)
        return NewComments(comments, iso(nodes[-1].at) if nodes else cursor)

    def comment(self, issue_id: str, markdown: str) -> bool:
        self.api.comment(issue_id, markdown)
        return True

    def check(self) -> Sequence[Finding]:
        teams: list[str] = []

        def credential() -> str:
            return f"signed in to Linear as {self.api.run(queries.VIEWER).get('name')}"

        def scope() -> str:
            slugs = self._slugs()
            projects = self.api.nodes("projects", queries.PROJECT_TEAMS, slugs=slugs)
            known = tuple(project["slugId"] for project in projects)
            if missing := [slug for slug in slugs if not slug.endswith(known)]:
                raise TrackerError(
                    f"no Linear project has the slug {', '.join(missing)}, or this key can't see it. "
                    "Use the letters and digits that end the project's name in its URL."
                )
            if (assignee := self._assignee()) and not UUID.fullmatch(assignee):
                raise TrackerError(f'tracker.assignee "{assignee}" matches nobody. Use `me` or a user id, a UUID.')
            teams.extend(team["id"] for project in projects for team in project["teams"]["nodes"])
            return f"projects: {', '.join(project['name'] for project in projects)}"

        def states() -> Finding:
            known = self.api.nodes("workflowStates", queries.STATES, teams=teams)
            return check_states(self.settings, (state["name"] for state in known))

        return run_checks(credential=credential, scope=scope, states=states)

    def _listing(self, nodes: Iterable[dict[str, Any]]) -> Listing:
        issues, unreadable, assignee = [], {}, self._assignee()
        for issue_id, node in {_id(node): node for node in nodes if not node.get("trashed")}.items():
            try:
                issues.append(read_issue(self.api, node, assignee))
            except RemoteError:
                raise  # It is the service that is failing, and not this issue.
            except TrackerError as error:
                unreadable[issue_id] = f"Linear issue {node.get('identifier') or issue_id} is skipped: {error}"
        return Listing(tuple(issues), unreadable)

    def _assignee(self) -> str | None:
        if (self.settings.assignee or "").strip().lower() != "me":
            return self.settings.assignee and self.settings.assignee.strip()
        self._viewer_id = self._viewer_id or _id(self.api.run(queries.VIEWER))
        return self._viewer_id

    def _slugs(self) -> list[str]:
        options = self.settings.options
        if not (labels := options.get("project_labels")):
            return options.get("project_slugs") or [options["project_slug"]]
        if not self._labelled or time.monotonic() - self._labelled[1] >= LABEL_REFRESH_SECONDS:
            projects = self.api.nodes("projectsByLabels", queries.PROJECTS, filter={"labels": {"name": {"in": labels}}})
            if not projects:
                raise TrackerError(
                    f"no linear projects found for labels: {', '.join(labels)}. "
                    "Put one on a project, or spell it as Linear does, capitals included."
                )
            self._labelled = [project["slugId"] for project in projects], time.monotonic()
        return self._labelled[0]


def _id(node: dict[str, Any]) -> str:
    if not isinstance(found := node.get("id"), str) or not found:
        raise RemoteError("linear sent a record without an id. Lorenz asks again at the next poll.")
    return found
