"""The `jira-mcp` tracker: Jira through the tools of an MCP server."""

import re
from collections.abc import Callable, Sequence
from typing import Any

from msgspec.structs import replace

from lorenz.remote.checks import run_checks
from lorenz.remote.errors import excerpt, outcome_unknown
from lorenz.remote.loose import dig, text
from lorenz.remote.paging import Page, all_pages, chunks
from lorenz.remote.signature import sign
from lorenz.sdk import Finding, Listing, NewIssue, TrackerError, TrackerSettings
from lorenz.tracker.jira import jql
from lorenz.tracker.jira.client import Draft, JiraClient, issue_names
from lorenz.tracker.jira.mcp_arguments import TOOLS, arguments, spelling
from lorenz.tracker.jira.mcp_session import McpConnection, McpError
from lorenz.tracker.jira.records import FIELDS, asked_for

PAGE_SIZE = 50
READS = ("search", "read_issue", "list_transitions", "list_comments")
AGENTS_WRITES = ("update_status", "comment", "update_comment", "create_issue")
ISSUE_LISTS = ("issues", "issues.nodes", "rows", "data.issues")
COMMENT_LISTS = (
    *("values", "rows", "comments.comments", "fields.comment.comments"),
    *(f"{holder}comments{end}" for holder in ("", "data.", "data.issue.", "issue.") for end in ("", ".nodes")),
)
NO_SUCH_ISSUE = re.compile(r"\bissue\b[^\n]*\b(does not exist|not found)", re.IGNORECASE)


class McpClient(JiraClient):
    def __init__(self, settings: TrackerSettings) -> None:
        super().__init__(settings)
        self._options = settings.options["mcp"]
        self._server = McpConnection(self._options["url"], self._options["token"], self._options["headers"])

    def search(self, query: str) -> list[Any]:
        return all_pages("jira", "searchIssues", self._pager("search", ISSUE_LISTS, jql=query, fields=FIELDS))

    def look_up(self, names: Sequence[str]) -> Listing:
        names = issue_names(names)
        found = self._matching(names)
        records, unreadable = [], dict(found.unreadable)
        for name in _missing(names, found):
            try:
                records.append(self.read(name))
            except McpError as error:
                if not NO_SUCH_ISSUE.search(str(error)):
                    raise
                if not self._first_page():  # Jira says the same to a server whose own credential has expired.
                    unreadable[name] = f"{error}. The server sees no issue in scope at all: check its Jira credential."
        read = self.listing(records)
        return asked_for(names, Listing(found.issues + read.issues, unreadable | read.unreadable))

    def by_ids(self, ids: Sequence[str]) -> Listing:
        """Servers leave out or respell labels and assignees, so Jira is asked to compare them."""
        names = issue_names(ids)
        ours = self._matching(names, jql.assigned(self.settings), jql.LABELLED)
        rest = self.look_up(_missing(names, ours))
        ids_left = [issue.id for issue in rest.issues]
        labelled = {issue.id for issue in self._matching(ids_left, jql.LABELLED, strict=True).issues}
        assigned = {issue.id for issue in self._matching(ids_left, jql.assigned(self.settings), strict=True).issues}
        others = tuple(
            replace(issue, assigned_to_worker=issue.id in assigned)
            for issue in rest.issues
            if issue.id in labelled or jql.LABEL in issue.labels or self.settings.is_terminal(issue.state)
        )
        return asked_for(names, Listing(ours.issues + others, ours.unreadable | rest.unreadable))

    def read(self, name: str) -> Any:
        if self._tool("read_issue") and not self._needs_key("read_issue", name):
            output = self._call("read_issue", issue=name, fields=FIELDS)
        elif not (output := self.search(jql.by_names([name]))):
            raise McpError(f"jira-mcp read issue returned no issue: {name} was not found")
        if not (record := _one_issue(output)):
            raise TrackerError(f"jira-mcp read issue returned no issue: {excerpt(str(output))}")
        return record

    def transitions(self, name: str) -> Any:
        return _items(self._call("list_transitions", issue=name), ("transitions",))

    def transition(self, name: str, status: str) -> None:
        if self._takes("update_status", "status"):
            self._call("update_status", issue=name, status=status)
        elif chosen := text(self.find_transition(name, status), "id"):
            self._call("update_status", issue=name, transition=chosen)

    def status_after(self, name: str, status: str) -> str:
        """A server that takes a status by name need not list transitions, and then the name is all there is."""
        is_listed = self._tool("list_transitions") in (self._server.session().tools or ())
        return super().status_after(name, status) if is_listed or not self._takes("update_status", "status") else status

    def comments(self, name: str) -> list[Any]:
        if self._tool("list_comments"):
            return all_pages("jira", "comments", self._pager("list_comments", COMMENT_LISTS, issue=name))
        output = self._call("read_issue", issue=name, fields=["comment"], limit=100)
        if not (record := _one_issue(output)):
            raise TrackerError(f"jira-mcp list comments failed: {excerpt(str(output))}")
        return _items(record, COMMENT_LISTS) or []

    def write_comment(self, name: str, markdown: str, comment_id: str | None = None) -> Any:
        job = "update_comment" if comment_id else "comment"
        try:
            output = self._call(job, issue=name, comment=sign(markdown), comment_id=comment_id)
        except McpError as error:
            raise McpError(f"jira-mcp {'update' if comment_id else 'add'} comment failed: {error}") from None
        if isinstance(output, str):
            output = {"id": found[1]} if (found := re.search(r"\bid:\s*([\w-]+)", output, re.IGNORECASE)) else {}
        record = next((part for part in (dig(output, "comment"), output) if isinstance(part, dict)), {})
        return {"body": markdown} | record | {"id": text(record, "id", "commentId", "comment_id") or comment_id}

    def create(self, draft: Draft) -> tuple[str, str]:
        output = self._call(
            "create_issue",
            project=draft.project,
            issue_type=self.settings.options["issue_type"],
            title=draft.title,
            description=draft.markdown or None,
            status=draft.status or None,
            assignee=draft.assignee,
            **self._label_values(draft.labels),
        )
        created = _one_issue(output)
        if not (key := text(created, "key", "identifier")):
            raise outcome_unknown(f"jira-mcp create issue returned no issue: {excerpt(str(output))}")
        return text(created, "id") or key, key

    def create_issue(self, new: NewIssue, made: Callable[[str, str], None]) -> None:
        if not self._takes("create_issue", "assignee"):
            cause = f"{self._tool('create_issue')} takes no assignee, so a new issue would not run"
            raise TrackerError(f"jira-mcp error: {cause}. Name another tool under tracker.mcp.tools.")
        super().create_issue(new, made)

    def link(self, kind: str, inward: str, outward: str) -> None:
        if self._tool("link_issues"):
            self._call("link_issues", link_type=kind, inward=inward, outward=outward)

    def check(self) -> Sequence[Finding]:
        return run_checks(
            credential=self._check_credential,
            tools=self._check_tools,
            scope=self._check_scope,
            states=self._check_states,
        )

    def _check_credential(self) -> str:
        if tools := self._server.session().tools:
            return f"the MCP server answers, and lists {len(tools)} tools"
        self._first_page()
        return "the MCP server answers, but lists no tools, so their arguments are sent in several spellings"

    def _check_tools(self) -> Finding | str:
        self._schema("search")
        if missing := [job for job in AGENTS_WRITES if not self._tool(job)]:
            return Finding("tools", "warning", f"agents can't {', '.join(missing)}: set that under tracker.mcp.tools")
        return "the server has a tool for each job"

    def _check_scope(self) -> Finding | str:
        scope, issues = jql.scoped(self.settings), self.listing(self._first_page()).issues
        if not issues:
            return Finding("scope", "warning", f"the server sees no issue in {scope}. Check that, and its credential.")
        if not issues[0].issue_event_cursor:
            cause = f'the server writes times as "{issues[0].updated_at}", so comments can\'t reach running agents'
            return Finding("scope", "warning", f"{cause}. Run it with TZ=UTC.")
        return f"{scope} has issues"

    def _check_states(self) -> Finding | str:
        """No tool lists statuses, but Jira may refuse a query that names an unknown one."""
        self._first_page(jql.one_of("status", self.settings.active_states))
        return "Jira accepts a search for the active states"

    def _first_page(self, *clauses: str) -> list[Any]:
        query = jql.scoped(self.settings, *clauses)
        return list(self._pager("search", ISSUE_LISTS, jql=query, fields=FIELDS)(None).items)

    def _matching(self, names: Sequence[str], *clauses: str, strict: bool = False) -> Listing:
        """Jira may refuse a whole query because one of its issues is gone. Unless `strict`, that finds none."""
        records = []
        for chunk in chunks(names, PAGE_SIZE):
            try:
                records += self.search(" AND ".join((jql.by_names(chunk), *clauses)))
            except McpError as error:
                if strict or not NO_SUCH_ISSUE.search(str(error)):
                    raise
        return asked_for(names, self.listing(records))

    def _pager(self, job: str, paths: Sequence[str], **values: Any) -> Callable[[str | None], Page]:
        """Servers page by token or by offset. One that can do neither must give all at once."""
        count, token = 0, None

        def fetch(_: str | None) -> Page:
            nonlocal count, token
            output = self._call(job, **values, limit=PAGE_SIZE, page=token, offset=None if token else count or None)
            if (items := _items(output, paths)) is None:
                raise TrackerError(f"jira-mcp error: {self._tool(job)} returned no list: {excerpt(str(output))}")
            count += len(items)
            token = dig(output, "nextPageToken", "next_page_token", "issues.pageInfo.endCursor")
            total, is_last = dig(output, "total"), dig(output, "isLast")
            if is_last is True or dig(output, "issues.pageInfo.hasNextPage") is False:
                return Page(items, False)
            if token is not None and self._takes(job, "page"):
                return Page(items, True, token)
            has_total = isinstance(total, int) and total >= 0
            is_short = token is not None or is_last is False or (has_total and count < total)
            # A tool that takes both kinds ignores the offset on Jira Cloud, where a page without a token is the last.
            may_be_cut = len(items) == PAGE_SIZE and not has_total and not self._takes(job, "page")
            if self._takes(job, "offset") and items:
                return Page(items, is_short or may_be_cut, str(count))
            if is_short:
                raise TrackerError(
                    f"jira_pagination_malformed_cursor: {self._tool(job)} gave {count} items and no way to the rest. "
                    "Narrow the tracker's scope, or use a tool that pages."
                )
            return Page(items, False)

        return fetch

    def _tool(self, job: str) -> str | None:
        listed, chosen = self._server.session().tools, self._options["tools"].get(job)
        names = TOOLS[job] if chosen is None else (chosen,)
        return next((name for name in names if name and (listed is None or name in listed)), None)

    def _schema(self, job: str) -> dict[str, Any]:
        listed = self._server.session().tools or {}
        if not (tool := self._tool(job)):
            self._server.forget()  # The tool may be there at the next try.
            raise TrackerError(
                f"jira-mcp error: the server has no tool {self._options['tools'].get(job) or TOOLS[job][0]}. "
                f"Set tracker.mcp.tools.{job} to one of: {excerpt(', '.join(listed))}."
            )
        return listed.get(tool, {})

    def _takes(self, job: str, value: str) -> list[str]:
        return spelling(value, self._schema(job))

    def _label_values(self, labels: Sequence[str]) -> dict[str, Any]:
        """Most servers take a new issue's labels only among its further fields, where `mcp.arguments` may have some."""
        if not labels:
            return {}
        if self._takes("create_issue", "labels") or not (names := self._takes("create_issue", "more_fields")):
            return {"labels": labels}
        fixed = self._options["arguments"].get(names[0])
        return {"more_fields": (fixed if isinstance(fixed, dict) else {}) | {"labels": labels}}

    def _needs_key(self, job: str, name: str) -> bool:
        return name.isdecimal() and {*self._takes(job, "issue")} <= {"issue_key", "issueKey", "key"}

    def _call(self, job: str, **values: Any) -> Any:
        schema, tool = self._schema(job), str(self._tool(job))
        if self._needs_key(job, values.get("issue", "")):
            values["issue"] = self.issue(self.read(values["issue"])).identifier
        return self._server.call(tool, arguments(tool, schema, values, self._options["arguments"]), job not in READS)


def _missing(names: Sequence[str], listing: Listing) -> list[str]:
    known = {name.upper() for issue in listing.issues for name in (issue.id, issue.identifier)}
    return [name for name in names if name.upper() not in known and name not in listing.unreadable]


def _items(output: Any, paths: Sequence[str]) -> list[Any] | None:
    return next((found for found in (output, *(dig(output, path) for path in paths)) if isinstance(found, list)), None)


def _one_issue(output: Any) -> Any:
    candidates = (dig(output, "issue"), output, *(_items(output, ISSUE_LISTS) or ()))
    return next((record for record in candidates if text(record, "key", "identifier")), None)
