"""The `jira` tracker: what the REST APIs of Jira Cloud and Jira Data Center have in common."""

import time
from abc import abstractmethod
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from msgspec.structs import replace

from lorenz.model.json_values import Json, dig, first_text, first_value
from lorenz.remote.checks import check_states, run_checks
from lorenz.remote.errors import RemoteError, acknowledgement, excerpt
from lorenz.remote.http import HttpClient, Reply, segment
from lorenz.remote.paging import Page, all_pages, chunks
from lorenz.remote.signature import VISIBLE, unsigned
from lorenz.sdk import Finding, Issue, Listing, TrackerError, TrackerSettings
from lorenz.tracker.issues import workflow_states
from lorenz.tracker.jira import fields, jql
from lorenz.tracker.jira.authors import INTERNAL
from lorenz.tracker.jira.client import Draft, JiraClient, issue_names
from lorenz.tracker.jira.from_adf import Node
from lorenz.tracker.jira.records import FIELDS, asked_for
from lorenz.tracker.jira.statuses import Statuses, is_named
from lorenz.tracker.jira.to_adf import to_adf
from lorenz.tracker.tools import present

PAGE_SIZE = 100
STATUSES_SECONDS = 600  # How long a new or renamed status may stay unknown.


class RestClient(JiraClient):
    user_key: str  # The field that identifies a user.

    def __init__(self, settings: TrackerSettings) -> None:
        super().__init__(settings)
        self._http: HttpClient | None = None
        self._owner: str | None = None
        self._statuses, self._statuses_expire = Statuses(), 0.0

    @abstractmethod
    def sign_in(self) -> HttpClient: ...

    @abstractmethod
    def search_page(self, query: str, cursor: str | None) -> Page: ...

    @abstractmethod
    def fetch(self, names: Sequence[str]) -> Listing:
        """The issues among these that exist. They must fit on one page."""

    @abstractmethod
    def rich_text(self, document: Node) -> Any:
        """Markdown in the form in which this Jira takes a description or a comment."""

    @abstractmethod
    def file_url(self, attachment: Json) -> str:
        """The address to download from.

        The record's own names the site, even for a token that only the gateway takes.
        """

    @abstractmethod
    def unknown_account(self, name: str) -> str:
        """The account for a new issue's assignee, where `find_account` has none."""

    @property
    def http(self) -> HttpClient:
        """The HTTP client, made at first use. It takes no lock, as a stuck poll must not hold up a tool call."""
        http = self._http = self._http or self.sign_in()
        return http

    def statuses(self) -> Statuses:
        if time.monotonic() < self._statuses_expire:
            return self._statuses
        records, states = self._get("status"), workflow_states(self.settings)
        if not isinstance(records, list):
            raise RemoteError("Jira's reply has no list of statuses. Check tracker.base_url.")
        if not records:  # Jira answers so to an account that is not signed in, so this is not cached.
            return self._statuses
        if not any("untranslatedName" in record for record in records):
            unseen = (name for name in states if not any(is_named(record, name) for record in records))
            records += filter(None, list(map(self._status_by_original_name, unseen)))
        self._statuses, self._statuses_expire = Statuses(states, records), time.monotonic() + STATUSES_SECONDS
        return self._statuses

    def search(self, query: str) -> list[Any]:
        records = all_pages("jira", "searchIssues", partial(self.search_page, query))
        if not records:
            self._require_access()
        return records

    def look_up(self, names: Sequence[str]) -> Listing:
        issues: list[Issue] = []
        unreadable: dict[str, str] = {}
        for chunk in chunks(issue_names(names), PAGE_SIZE):
            listing = asked_for(chunk, self.fetch(chunk))
            if len(listing.issues) < len(chunk):
                self._require_access()
            issues += listing.issues
            unreadable |= listing.unreadable
        return Listing(tuple(dict.fromkeys(issues)), unreadable)

    def by_ids(self, ids: Sequence[str]) -> Listing:
        listing = self.look_up(ids)
        issues = (
            replace(issue, assigned_to_worker=self._is_owner(issue.assignee_id))
            for issue in listing.issues
            if jql.LABEL in issue.labels or self.settings.is_terminal(issue.state)  # Its workspace can still go.
        )
        return replace(listing, issues=tuple(issues))

    def read(self, name: str, field_ids: Sequence[str] = FIELDS) -> Any:
        return self._get(f"issue/{segment(name)}", fields=",".join(field_ids))

    def transitions(self, name: str) -> Any:
        return dig(self._get(f"issue/{segment(name)}/transitions", expand="transitions.fields"), "transitions")

    def transition(self, name: str, status: str, given: Json | None = None) -> None:
        if not (chosen := self.find_transition(name, status)):
            return
        target, screen = self.target(chosen), chosen.get("fields") or {}
        values = fields.for_transition(screen, target, self.settings.options["transition_fields"]) | (given or {})

        def send(more: Json) -> Reply:
            body = present(transition={"id": chosen["id"]}, fields=values | more or None)
            return self.http.request("POST", f"issue/{segment(name)}/transitions", json=body, accept=(400,))

        # A validator may require a field that the screen calls optional.
        reply = send({})
        if more := fields.defaults(screen, _lacking(reply, values), target):
            reply = send(more)
        if reply.status == 400:
            raise fields.refusal(f"move {name} to {target}", self._reason(reply), screen, f"transition_fields.{target}")

    def comments(self, name: str) -> list[Any]:
        return self._all(f"issue/{segment(name)}/comment", "comments", expand="properties")

    def write_comment(self, name: str, markdown: str, comment_id: str | None = None) -> Any:
        document = to_adf(unsigned(markdown))
        document["content"] += to_adf(VISIBLE)["content"]  # Apart, or a code block that was left open would swallow it.
        body = {"body": self.rich_text(document)}
        if not self.settings.options["public_comments"]:  # Outside a service desk it means nothing.
            body["properties"] = [{"key": INTERNAL, "value": {"internal": True}}]
        path = f"issue/{segment(name)}/comment"
        if comment_id:
            return self.http.request("PUT", f"{path}/{segment(comment_id)}", json=body, write=False).data
        return self.http.request("POST", path, json=body).data

    def file_reader(self, name: str) -> Callable[[Json], Iterable[bytes]]:
        def read(attachment: Json) -> Iterable[bytes]:
            subject, is_html = f"jira attachment {attachment['filename']}", "html" in attachment.get("mimeType", "")
            url, size = self.file_url(attachment), attachment.get("size")
            return self.http.download(url, subject, signed_in=True, may_be_html=is_html, size=size)

        return read

    def create(self, draft: Draft) -> tuple[str, str]:
        name = draft.assignee
        account = (self.find_account(name) or self.unknown_account(name)) if name else self.own_account()
        values = {"issuetype": {"name": self.settings.options["issue_type"]}} | draft.fields
        values |= present(
            project={"key": draft.project},
            summary=draft.title,
            assignee={self.user_key: account},
            description=self.rich_text(to_adf(draft.markdown)) if draft.markdown else None,
            labels=draft.labels or None,
        )
        reply = self._post_issue(values)
        if reply.status == 400:
            reply = self._create_after_refusal(draft, values, reply)
        with acknowledgement():
            return str(reply.data["id"]), str(reply.data["key"])

    def link(self, kind: str, inward: str, outward: str) -> None:
        body = {"type": {"name": kind}, "inwardIssue": {"key": inward}, "outwardIssue": {"key": outward}}
        self.http.request("POST", "issueLink", json=body, expect_json=False)

    def check(self) -> Sequence[Finding]:
        return run_checks(
            credential=lambda: f"signed in to Jira as {first_text(self._myself(), 'displayName', self.user_key)}",
            scope=self._check_scope,
            states=self._check_states,
        )

    def ask_for_issues(self, path: str, body: Json) -> Any:
        data = self.http.request("POST", path, json=body, write=False).data
        if not isinstance(dig(data, "issues"), list):
            raise TrackerError("Jira's reply has no list of issues. Check tracker.base_url.")
        return data

    def own_account(self) -> str:
        return str(self._myself()[self.user_key])

    def find_account(self, name: str) -> str | None:
        """Jira hides most email addresses, but a search takes one, and its issues then show the account."""
        if "@" not in name and " " not in name:
            return name
        records = self.search_page(f"assignee = {jql.quoted(name)}", None).items
        return first_text(records[0], f"fields.assignee.{self.user_key}") if records else None

    def _get(self, path: str, **params: Any) -> Any:
        return self.http.request("GET", path, params=params).data

    def _all(self, path: str, key: str, **params: Any) -> list[Any]:
        def fetch(cursor: str | None) -> Page:
            start = int(cursor or 0)
            return offset_page(self._get(path, startAt=start, maxResults=PAGE_SIZE, **params), key, start)

        return all_pages("jira", key, fetch)

    def _status_by_original_name(self, name: str) -> Json | None:
        """Data Center lists only translated names. It finds a status by the original, in the right letter case."""
        for spelling in dict.fromkeys((name, name.title())):
            reply = self.http.request("GET", f"status/{segment(spelling)}", accept=(404,))
            if reply.status != 404 and first_text(reply.data, "name"):
                return {**reply.data, "untranslatedName": spelling}
        return None

    def _post_issue(self, values: Json) -> Reply:
        return self.http.request("POST", "issue", json={"fields": values}, accept=(400,))

    def _create_after_refusal(self, draft: Draft, values: Json, reply: Reply) -> Reply:
        """Jira names what is wrong a step at a time: the type, then the screen's fields, then each validator's."""
        kinds, screen = self._creation_screen(draft.project, values["issuetype"])
        if "issuetype" in _faulty(reply) and kinds:
            values = values | {"issuetype": {"id": _issue_type(kinds, values["issuetype"], draft.project)["id"]}}
            reply = self._post_issue(values)
        while lacking := _lacking(reply, values):
            parent = self.read(draft.parent, lacking)["fields"] if draft.parent else {}
            more = fields.defaults(screen, lacking) | fields.with_values({key: parent.get(key) for key in lacking})
            if not more:
                break
            values = values | more
            reply = self._post_issue(values)
        if reply.status == 400:
            needed = {key: field for key, field in screen.items() if key in _faulty(reply)}
            raise fields.refusal(f"create an issue in {draft.project}", self._reason(reply), needed, "create_fields")
        return reply

    def _creation_screen(self, project: str, issue_type: Any) -> tuple[list[Any], Json]:
        """The project's issue types, and the screen of this one, as far as Jira tells them."""
        path, kinds, screen = f"issue/createmeta/{segment(project)}/issuetypes", [], {}
        with suppress(TrackerError):
            kinds = self._all(path, "issueTypes")
            described = self._all(f"{path}/{segment(_issue_type(kinds, issue_type, project)['id'])}", "fields")
            screen = {field["fieldId"]: field for field in described}
        return kinds, screen

    def _reason(self, reply: Reply) -> str:
        by_field = (f"{key}: {words}" for key, words in _faulty(reply).items())
        reasons = " ".join((*(dig(reply.data, "errorMessages") or ()), *by_field))
        return excerpt(self.http.redact(reasons), 2000) or "status 400, with no reason"

    def _check_scope(self) -> Finding | str:
        if unseen := [key for key in self._project_keys() if self._project_statuses(key) is None]:
            raise _no_project(unseen)
        if not self.search_page(jql.scoped(self.settings), None).items:
            return Finding("scope", "warning", f"this account sees no issue in {jql.scoped(self.settings)}")
        return f"{jql.scoped(self.settings)} has issues"

    def _check_states(self) -> Finding:
        projects = self._project_keys() or {
            issue.identifier.rpartition("-")[0]
            for issue in self.listing([*self.search_page(jql.scoped(self.settings), None).items]).issues
        }
        if not projects:
            return Finding("states", "warning", "not checked: tracker.jql finds no issue, so no project is known")
        records = (status for key in projects for status in self._project_statuses(key) or ())
        return check_states(self.settings, filter(None, map(self.statuses().name, records)))

    def _project_keys(self) -> list[str]:
        return [] if self.settings.options["jql"] else list(self.settings.options["project_keys"])

    def _project_statuses(self, project: str) -> list[Any] | None:
        """None: there is no such project, or it is hidden from this account."""
        reply = self.http.request("GET", f"project/{segment(project)}/statuses", accept=(404,))
        if not isinstance(reply.data, list):
            return None
        return [status for kind in reply.data for status in kind["statuses"]]

    def _require_access(self) -> None:
        """Tells an empty listing from a fault.

        Jira also lists no issues for a bad token, a wrong project, or an account that has lost its access.
        """
        self._myself()
        if (keys := self._project_keys()) and all(self._project_statuses(key) is None for key in keys):
            raise _no_project(keys)

    def _myself(self) -> Json:
        account: Json = self._get("myself")
        if not first_text(account, self.user_key):
            raise TrackerError("Jira's reply names no account. Check tracker.base_url and tracker.deployment.")
        return account

    def _is_owner(self, account: str | None) -> bool:
        name = jql.named_assignee(self.settings.assignee)
        self._owner = self._owner or (self.find_account(name) if name else self.own_account())
        return bool(account and self._owner and account.lower() == self._owner.lower())


def offset_page(data: Any, key: str, start: int) -> Page:
    """Where Cloud names a list for what it holds, Data Center may call it `values`."""
    items = first_value(data, key, "values")
    end = start + len(items or ())
    return Page(items, end < (dig(data, "total") or 0), str(end))  # An empty page then repeats its cursor: an error.


def _faulty(reply: Reply) -> Json:
    """Jira's error messages by the ids of fields, which are the same in every language."""
    return (reply.status == 400 and dig(reply.data, "errors")) or {}


def _lacking(reply: Reply, sent: Json) -> list[str]:
    return [key for key in _faulty(reply) if key not in sent]


def _issue_type(kinds: Sequence[Any], wanted: Any, project: str) -> Any:
    name = first_text(wanted, "name", "id") or str(wanted)
    if found := next((kind for kind in kinds if is_named(kind, name) or kind["id"] == name), None):
        return found
    known = ", ".join(kind["name"] for kind in kinds)
    raise TrackerError(f"the project {project} has no issue type {name}. Set tracker.issue_type to one of: {known}.")


def _no_project(keys: Sequence[str]) -> TrackerError:
    return TrackerError(
        f"no Jira project has the key {', '.join(keys)}, or this account can't see it. "
        "Check tracker.project_keys, and that the account may browse the project."
    )
