"""The `gitlab` tracker's requests."""

import re
from collections.abc import Iterator, Sequence
from datetime import timedelta
from functools import cache, partial
from typing import Any
from urllib.parse import unquote

from lorenz.model.forge import Standing
from lorenz.model.issue import state_key
from lorenz.model.json_values import Json, dig, first_text, first_value
from lorenz.remote.api_paths import GITLAB_API_PATH, site_of
from lorenz.remote.errors import RemoteError, excerpt
from lorenz.remote.gitlab import DEVELOPER, PAGE_SIZE, Api
from lorenz.remote.http import segment
from lorenz.remote.paging import chunks
from lorenz.sdk import Attachment, Blocker, Finding, TrackerError, TrackerSettings
from lorenz.tracker.gitlab.raw import RULES
from lorenz.tracker.links import FILE_NAME, is_html, links_to
from lorenz.tracker.repository.client import RepositoryClient
from lorenz.tracker.repository.interface import BlockerReader, Made
from lorenz.tracker.repository.records import CommentRecord, NewRecord, Record, User, state_named_by
from lorenz.tracker.repository.service import GITLAB
from lorenz.tracker.repository.states import Change

# REST does not say which issues are blocked, short of a request for each.
BLOCKED = """query ($project: ID!, $numbers: [String!]) {
  project(fullPath: $project) { issues(iids: $numbers, first: 100) { nodes { iid blockedByCount } } }
}"""
ENTERPRISE_FIELD = "blocking_issues_count"  # The Community Edition lacks it, and has no blockers.


class GitLabClient(RepositoryClient):
    service, rules = GITLAB, RULES
    api: Api
    page_size = PAGE_SIZE
    max_label_length = 255
    number_field = "iid"
    non_issue = "a task, an incident or a test case"
    finds_comment_by_id = False
    update_lag = timedelta(minutes=1)  # GitLab touches an issue for a note at most that often.

    def __init__(self, settings: TrackerSettings) -> None:
        super().__init__(settings)
        fix = f"Check tracker.repo and tracker.endpoint, and that the token's account is a member of {self.repo}."
        self.api = Api(settings.endpoint or "", settings.api_key, self.repo, GITLAB.credential_fix, fix)
        self._site = site_of(settings.endpoint, GITLAB_API_PATH)

    @property
    def api_root(self) -> str:
        return self.api.below("")

    def fields_of(self, raw: Json) -> Json:
        is_closed, labels = raw.get("state") == "closed", raw.get("labels")
        was_dropped = is_closed and first_value(raw, "_links.closed_as_duplicate_of", "moved_to_id")
        return raw | {
            "number": raw.get("iid"),
            "state_reason": "not_planned" if was_dropped else None,
            "labels": [{"name": name} for name in labels] if isinstance(labels, list) else None,
            "comments": raw.get("user_notes_count"),
            "html_url": raw.get("web_url"),
            "repo": (first_text(raw, "references.full") or "").rpartition("#")[0],
            "body": raw.get("description"),
            "assignees": list(map(_user, raw.get("assignees") or ())),
            "is_issue": self.is_issue(raw),
        }

    def is_issue(self, raw: Any) -> bool:
        return dig(raw, "issue_type") in (None, "issue")

    def is_pull_request(self, number: int) -> bool:
        return False  # Merge requests have numbers and addresses of their own.

    def list_labelled(self, only_open: bool) -> list[Any]:
        filters = {"labels": self.label, "state": "opened" if only_open else "all", "issue_type": "issue"}
        return self.api.get_all("issues", **filters, order_by="created_at", sort="asc")

    def first_page(self, labelled: bool) -> Any:
        filters: Json = {"labels": self.label} if labelled else {}
        return self.api.get("issues", issue_type="issue", per_page=1, **filters).data

    def confirm_repository(self) -> None:
        """With issues turned off, or kept from this account, the list may be empty and no error."""
        project = self.api.get("").data
        if dig(project, "id") is None:
            raise TrackerError(f"GitLab's reply is not the project {self.repo}. Check tracker.endpoint.")
        if dig(project, "issues_enabled") is False:
            fix = "Turn them on, and make the token's account a member."
            raise TrackerError(f"the issues of {self.repo} are turned off, or hidden from this token. {fix}")

    def issue_or_none(self, number: int) -> Any:
        return self.issue_in(self.api.get(f"issues/{number}", accept=(404,)), number)

    def issues_or_none(self, numbers: Sequence[int]) -> list[Any]:
        batches = chunks(list(map(str, numbers)), PAGE_SIZE)
        found = (raw for batch in batches for raw in self.api.get_all("issues", state="all", **{"iids[]": batch}))
        known = {dig(raw, "iid"): raw for raw in found}
        return list(map(known.get, numbers))

    def blocker_reader(self, found: Sequence[Any]) -> BlockerReader:
        numbers = [str(raw.get("iid")) for raw in found if isinstance(raw, dict) and ENTERPRISE_FIELD in raw]
        batch_of = {number: tuple(batch) for batch in chunks(numbers, PAGE_SIZE) for number in batch}
        counts = cache(self._open_blocker_counts)

        def blockers_of(record: Record) -> tuple[Blocker, ...]:
            if not (batch := batch_of.get(str(record.number))):
                return ()
            if (still_open := counts(batch).get(str(record.number))) is None:
                raise TrackerError(f"GitLab did not say whether {GITLAB.identifier(record.number)} is blocked")
            return self.counted_blockers(record, still_open, lambda: self._blocking(record.number))

        return blockers_of

    def apply(self, record: Record, change: Change) -> None:
        state_event = "reopen" if change.reopen else None
        if change.close_as and record.is_open:
            state_event = "close"
        fields = {
            "add_labels": change.add and self._as_the_project_has_it(change.add),
            "remove_labels": ",".join(label.name for label in change.remove),
            "state_event": state_event,
        }
        if fields := {name: value for name, value in fields.items() if value}:
            self.api.write("PUT", f"issues/{record.number}", fields, write=False)

    def create(self, new: NewRecord, made: Made) -> Any:
        fields = {
            "title": new.title,
            "description": new.body,
            "labels": ",".join(label.name for label in new.labels),
            "assignee_ids": [user.id or self._user_id(user.login) for user in new.assignees],
            "confidential": bool(new.parent and new.parent.confidential),
        }
        raw = self.api.write("POST", "issues", fields).data
        self.report_new(raw, made)
        return raw

    def link_parent(self, part: Record, parent: Record) -> None:
        self._link(part, parent, "relates_to")

    def link_blocker(self, part: Record, blocker: Record) -> None:
        self._link(part, blocker, "is_blocked_by")

    def list_comments(self, number: int) -> list[Any]:
        notes = self.api.get_all(f"issues/{number}/notes", activity_filter="only_comments", sort="asc")
        return [note for note in notes if not dig(note, "system")]

    def send_comment(self, number: int | None, text: str, comment_id: int | None) -> Any:
        method, below = ("PUT", f"notes/{comment_id}") if comment_id else ("POST", "notes")
        return self.api.write(method, f"issues/{number}/{below}", {"body": text}, write=method == "POST").data

    def to_comment(self, number: int | None, raw: Any) -> CommentRecord:
        if isinstance(raw, dict):
            url = f"{self._site}/{self.repo}/-/issues/{number}#note_{raw.get('id')}"
            raw = raw | {"html_url": url, "user": None if raw.get("imported") else _user(raw.get("author"))}
        return super().to_comment(number, raw)

    def standing(self, user: User) -> Standing:
        return self.api.standing(user.id) if user.id else "outsider"

    def files_in(self, raw: Json) -> list[Attachment]:
        """The editor writes /uploads/..., and an address that is copied from the page has the project before that."""
        project = rf"(?:{re.escape(self._site)})?/(?:-/project/{raw.get('project_id')}|{re.escape(self.repo)})"
        upload = rf"(?:{project})?/uploads/(?P<secret>[0-9a-f]{{32}})/(?P<name>{FILE_NAME})"
        files = []
        for address, _ in links_to(upload, first_text(raw, "description", "body")):
            secret, name = address["secret"], unquote(address["name"])
            read = partial(self._download, secret, name)
            files.append(Attachment(id=f"{secret}/{name}", name=name, read=read, link=address[0]))
        return files

    def check_scope(self) -> Finding | str:
        self.confirm_repository()
        return super().check_scope()

    def check_writers(self) -> Finding | str:
        if self.api.access_level(dig(self.api.request("GET", "user").data, "id")) < DEVELOPER:
            cause = f"the token's account is no Developer of {self.repo}, so it may be unable to move issues"
            return Finding("writers", "warning", f"{cause}. Give it that role.")
        return "the token may ask for members' roles, and so whose comments count"

    def _download(self, secret: str, name: str) -> Iterator[bytes]:
        """Through the API, since the address in the text takes only a browser's session."""
        url = f"{self.api.base_url.rstrip('/')}/{self.api.below(f'uploads/{secret}/{segment(name)}')}"
        try:
            yield from self.api.download(url, f"gitlab file {name}", signed_in=True, may_be_html=is_html(name))
        except RemoteError as error:
            if error.status != 404:
                raise
            cause = f"It was deleted, or it is not an upload of {self.repo}, or GitLab is older than 17.4"
            raise RemoteError(f"gitlab file {name} status 404. {cause}.", 404) from None

    def _open_blocker_counts(self, numbers: Sequence[str]) -> dict[str, int]:
        query = {"query": BLOCKED, "variables": {"project": self.repo, "numbers": numbers}}
        reply = self.api.request("POST", f"{self._site}/api/graphql", json=query, write=False)
        nodes = dig(reply.data, "data", "project", "issues", "nodes")
        if dig(reply.data, "errors") or not isinstance(nodes, list):
            said = excerpt(self.api.redact(reply.text))
            raise RemoteError(f"gitlab graphql did not say which issues are blocked: {said}. Lorenz asks again later.")
        return {str(dig(node, "iid")): dig(node, "blockedByCount") or 0 for node in nodes}

    def _blocking(self, number: int) -> list[Any]:
        links = self.api.get(f"issues/{number}/links").data  # It is not paged.
        if not isinstance(links, list):
            raise RemoteError("GitLab's reply has no list of linked issues. Check tracker.endpoint.")
        return [link for link in links if dig(link, "link_type") == "is_blocked_by"]

    def _as_the_project_has_it(self, label: str) -> str:
        """GitLab would make a second label for another letter case, or beside the scoped `status::Name`."""
        if "," in label:
            raise TrackerError(f"{label} can't be a label, since GitLab reads a comma as a list of labels")
        names = (first_text(each, "name") or "" for each in self.api.get_all("labels", search="status"))
        wanted = state_key(state_named_by(label) or "")
        return next((name for name in names if wanted and state_key(state_named_by(name) or "") == wanted), label)

    def _user_id(self, login: str) -> int:
        users = self.api.request("GET", "users", params={"username": login.removeprefix("@")}).data
        user_id = dig(users[0], "id") if isinstance(users, list) and users else None
        if not isinstance(user_id, int):
            raise TrackerError(f"GitLab has no user named {login}, so no issue was made")
        return user_id

    def _link(self, source: Record, target: Record, kind: str) -> None:
        fields = {"target_project_id": self.repo, "target_issue_iid": target.number, "link_type": kind}
        self.api.write("POST", f"issues/{source.number}/links", fields)


def _user(raw: Any) -> Json | None:
    return None if raw is None else {"login": dig(raw, "username"), "id": dig(raw, "id")}
