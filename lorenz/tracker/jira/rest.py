"""The `jira` tracker: Jira Cloud's REST API, version 3."""

from base64 import b64encode
from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from lorenz.remote.checks import check_states, run_checks
from lorenz.remote.errors import RemoteError, acknowledgement
from lorenz.remote.http import HttpClient, Reply, segment
from lorenz.remote.limiter import Refusal
from lorenz.remote.loose import dig, text
from lorenz.remote.paging import Page, all_pages, chunks
from lorenz.remote.signature import VISIBLE, unsigned
from lorenz.sdk import Finding, Issue, Listing, TrackerError, TrackerSettings
from lorenz.tracker.jira import jql
from lorenz.tracker.jira.client import Draft, JiraClient, issue_names
from lorenz.tracker.jira.records import FIELDS, asked_for
from lorenz.tracker.jira.to_adf import to_adf
from lorenz.tracker.tools import present

PAGE_SIZE = 100
CREDENTIAL_FIX = "Check that tracker.api_key is a current API token of tracker.email, and that the account may do this."


class JiraHttp(HttpClient):
    def refusal(self, reply: Reply) -> Refusal | None:
        # Jira serves a request with a bad token as an anonymous one: status 200, and no issues.
        reason = reply.headers.get("X-Seraph-LoginReason", "")
        if "AUTHENTICATED_FAILED" in reason or "AUTHENTICATION_DENIED" in reason:
            raise RemoteError(f"jira api status 401: the sign-in failed ({reason}). {CREDENTIAL_FIX}", 401)
        return super().refusal(reply)


class RestClient(JiraClient):
    def __init__(self, settings: TrackerSettings) -> None:
        super().__init__(settings)
        credential = b64encode(f"{settings.options['email']}:{(settings.api_key or '').strip()}".encode()).decode()
        base_url = f"{settings.options['base_url']}/rest/api/3"
        self._http = JiraHttp("jira", base_url, {"Authorization": f"Basic {credential}"}, CREDENTIAL_FIX)
        self._owner: str | None = None

    def search(self, query: str) -> list[Any]:
        records = all_pages("jira", "searchIssues", lambda token: self._search_page(query, token))
        if not records:
            self._require_access()
        return records

    def look_up(self, names: Sequence[str]) -> Listing:
        """Not by search, whose index lags behind writes."""
        issues: list[Issue] = []
        unreadable: dict[str, str] = {}
        for chunk in chunks(issue_names(names), PAGE_SIZE):
            body = {"issueIdsOrKeys": chunk, "fields": FIELDS}
            data = self._issues("issue/bulkfetch", body)
            listing = self.listing(data["issues"])
            failed = {
                str(text(error, "id")): f"Jira could not fetch it: {text(error, 'errorMessage')}"
                for error in data.get("issueErrors") or ()
            }
            listing = asked_for(chunk, replace(listing, unreadable=listing.unreadable | failed))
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

    def read(self, name: str) -> Any:
        return self._http.request("GET", f"issue/{segment(name)}", params={"fields": ",".join(FIELDS)}).data

    def transitions(self, name: str) -> Any:
        return dig(self._http.request("GET", f"issue/{segment(name)}/transitions").data, "transitions")

    def transition(self, name: str, status: str) -> None:
        if chosen := text(self.find_transition(name, status), "id"):
            self._http.request("POST", f"issue/{segment(name)}/transitions", json={"transition": {"id": chosen}})

    def comments(self, name: str) -> list[Any]:
        def fetch(cursor: str | None) -> Page:
            start = int(cursor or 0)
            params = {"startAt": start, "maxResults": PAGE_SIZE}
            data = self._http.request("GET", f"issue/{segment(name)}/comment", params=params).data
            items = dig(data, "comments")
            end = start + len(items or ())
            return Page(items, start < end < (dig(data, "total") or 0), str(end))

        return all_pages("jira", "comments", fetch)

    def write_comment(self, name: str, markdown: str, comment_id: str | None = None) -> Any:
        body = to_adf(unsigned(markdown))
        body["content"] += to_adf(VISIBLE)["content"]  # Apart, or a code block that was left open would swallow it.
        path = f"issue/{segment(name)}/comment"
        if comment_id:
            return self._http.request("PUT", f"{path}/{segment(comment_id)}", json={"body": body}, write=False).data
        return self._http.request("POST", path, json={"body": body}).data

    def create(self, draft: Draft) -> tuple[str, str]:
        account = self._account_id(draft.assignee)
        if not account:
            cause = f"no issue is assigned to {draft.assignee}, so its account is unknown"
            raise TrackerError(f"{cause}. Give the account id.")
        fields = present(
            project={"key": draft.project},
            issuetype={"name": self.settings.options["issue_type"]},
            summary=draft.title,
            assignee={"accountId": account},
            description=to_adf(draft.markdown) if draft.markdown else None,
            labels=draft.labels or None,
        )
        created = self._http.request("POST", "issue", json={"fields": fields}).data
        with acknowledgement():
            return str(created["id"]), str(created["key"])

    def link(self, kind: str, inward: str, outward: str) -> None:
        body = {"type": {"name": kind}, "inwardIssue": {"key": inward}, "outwardIssue": {"key": outward}}
        self._http.request("POST", "issueLink", json=body, expect_json=False)

    def check(self) -> Sequence[Finding]:
        return run_checks(
            credential=lambda: f"signed in to Jira as {text(self._myself(), 'displayName', 'accountId')}",
            scope=self._check_scope,
            states=self._check_states,
        )

    def _check_scope(self) -> Finding | str:
        if unseen := [key for key in self._project_keys() if self._statuses(key) is None]:
            raise _no_project(unseen)
        if not self._search_page(jql.scoped(self.settings), None).items:
            return Finding("scope", "warning", f"this account sees no issue in {jql.scoped(self.settings)}")
        return f"{jql.scoped(self.settings)} has issues"

    def _check_states(self) -> Finding:
        projects = self._project_keys() or {
            issue.identifier.rpartition("-")[0]
            for issue in self.listing([*self._search_page(jql.scoped(self.settings), None).items]).issues
        }
        if not projects:
            return Finding("states", "warning", "not checked: tracker.jql finds no issue, so no project is known")
        return check_states(self.settings, [name for key in projects for name in self._statuses(key) or ()])

    def _project_keys(self) -> list[str]:
        return [] if self.settings.options["jql"] else list(self.settings.options["project_keys"])

    def _statuses(self, project: str) -> list[str] | None:
        """None: there is no such project, or it is hidden from this account."""
        reply = self._http.request("GET", f"project/{segment(project)}/statuses", accept=(404,))
        if not isinstance(reply.data, list):
            return None
        return [status["name"] for kind in reply.data for status in kind["statuses"]]

    def _require_access(self) -> None:
        """Jira also lists no issues for a stranger, a wrong project, or an account that has lost its access."""
        self._myself()
        if (keys := self._project_keys()) and all(self._statuses(key) is None for key in keys):
            raise _no_project(keys)

    def _search_page(self, query: str, token: str | None) -> Page:
        body = {"jql": query, "maxResults": PAGE_SIZE, "fields": FIELDS} | ({"nextPageToken": token} if token else {})
        data = self._issues("search/jql", body)
        token = dig(data, "nextPageToken")
        return Page(data["issues"], token is not None or dig(data, "isLast") is False, token)

    def _issues(self, path: str, body: dict[str, Any]) -> Any:
        data = self._http.request("POST", path, json=body, write=False).data
        if not isinstance(dig(data, "issues"), list):
            raise TrackerError("Jira's reply has no list of issues. Check tracker.base_url.")
        return data

    def _myself(self) -> dict[str, Any]:
        account: dict[str, Any] = self._http.request("GET", "myself").data
        if not text(account, "accountId"):
            raise TrackerError("Jira's reply names no account. Check tracker.base_url.")
        return account

    def _is_owner(self, account: str | None) -> bool:
        self._owner = self._owner or self._account_id(jql.named_assignee(self.settings.assignee))
        return bool(account and self._owner and account.lower() == self._owner.lower())

    def _account_id(self, assignee: str | None) -> str | None:
        """Jira hides most email addresses, but a search takes one, and its issues then show the account."""
        if assignee is None or assignee.lower() == self.settings.options["email"].lower():
            return text(self._myself(), "accountId")
        if "@" not in assignee and " " not in assignee:
            return assignee
        records = self._search_page(f"assignee = {jql.quoted(assignee)}", None).items
        return text(records[0], "fields.assignee.accountId") if records else None


def _no_project(keys: Sequence[str]) -> TrackerError:
    return TrackerError(
        f"no Jira project has the key {', '.join(keys)}, or this account can't see it. "
        "Check tracker.project_keys, and that the account may browse the project."
    )
