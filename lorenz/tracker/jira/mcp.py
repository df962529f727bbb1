"""The `jira-mcp` tracker: Jira through the tools of an MCP server."""

import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cache, partial
from typing import Any

from msgspec.structs import replace

from lorenz.model.json_values import Json, dig, first_text, first_value
from lorenz.remote.checks import run_checks
from lorenz.remote.errors import excerpt, outcome_unknown
from lorenz.remote.paging import all_pages, chunks
from lorenz.remote.signature import sign
from lorenz.sdk import Attachment, Finding, Listing, NewIssue, TrackerError, TrackerSettings
from lorenz.tracker.jira import fields, jql
from lorenz.tracker.jira.client import Draft, JiraClient, issue_names
from lorenz.tracker.jira.lag import RecentMoves
from lorenz.tracker.jira.mcp_arguments import TOOLS, arguments, spelling
from lorenz.tracker.jira.mcp_files import content_of
from lorenz.tracker.jira.mcp_pages import PAGE_SIZE, Pager, list_in
from lorenz.tracker.jira.mcp_session import McpConnection, McpError
from lorenz.tracker.jira.records import FIELDS, asked_for, fields_of, missing

MAX_COMMENTS = 100  # The most that mcp-atlassian gives with an issue.
READS = ("search", "read_issue", "list_transitions", "list_comments", "search_projects", "find_service_desk")
AGENTS_WRITES = ("update_status", "comment", "update_comment", "create_issue")
ISSUE_LISTS = ("issues", "issues.nodes", "rows", "data.issues")
COMMENT_LISTS = (
    *("values", "rows", "comments.comments", "fields.comment.comments"),
    *(f"{holder}comments{end}" for holder in ("", "data.", "data.issue.", "issue.") for end in ("", ".nodes")),
)
NO_SUCH_ISSUE = re.compile(r"\bissue\b[^\n]*\b(does not exist|not found)", re.IGNORECASE)
PUBLIC_COMMENT = (
    "this MCP server is not known to write internal comments, so a service desk's customers would read what Lorenz "
    "and its agents write. Run mcp-atlassian with the project in JIRA_INTERNAL_ONLY_PROJECTS and set "
    "tracker.mcp.arguments.public: false, or use the jira tracker, or accept it with tracker.public_comments: true."
)
UNKNOWN_PROJECT = (
    "this MCP server does not say whether the project is a service desk, whose customers would read what Lorenz and "
    "its agents write. If it is none, set tracker.public_comments: true. If it is one, run mcp-atlassian with the "
    "project in JIRA_INTERNAL_ONLY_PROJECTS and set tracker.mcp.arguments.public: false."
)
UNKNOWN_AUTHORS = (
    "the server does not tell the team from customers and apps, so their comments may reach agents, and only an "
    "issue's assignee can give !approve, !deny, !land or !rework. List the team in tracker.users."
)


class McpClient(JiraClient):
    def __init__(self, settings: TrackerSettings) -> None:
        super().__init__(settings)
        self._options = settings.options["mcp"]
        self._server = McpConnection(*(self._options[key] for key in ("url", "email", "token", "headers")))
        self._project_types: dict[str, str] = {}
        self._moves = RecentMoves()

    def search(self, query: str) -> list[Any]:
        return all_pages("jira", "searchIssues", self._pager("search", ISSUE_LISTS, jql=query, fields=FIELDS).fetch)

    def look_up(self, names: Sequence[str]) -> Listing:
        names = issue_names(names)
        found = self._matching(names)
        records, unreadable = [], dict(found.unreadable)
        for name in missing(names, found):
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
        rest = self.look_up(missing(names, ours))
        ids_left = [issue.id for issue in rest.issues]
        labelled = {issue.id for issue in self._matching(ids_left, jql.LABELLED, strict=True).issues}
        assigned = {issue.id for issue in self._matching(ids_left, jql.assigned(self.settings), strict=True).issues}
        others = tuple(
            replace(issue, assigned_to_worker=issue.id in assigned)
            for issue in rest.issues
            if issue.id in labelled or jql.LABEL in issue.labels or self.settings.is_terminal(issue.state)
        )
        return asked_for(names, Listing(ours.issues + others, ours.unreadable | rest.unreadable))

    def read(self, name: str, field_ids: Sequence[str] = FIELDS) -> Any:
        if self._tool("read_issue") and not self._needs_key("read_issue", name):
            output = self._call("read_issue", issue=name, fields=field_ids)
        elif not (output := self._first_page_of(jql.by_names([name]), field_ids)):
            raise McpError(f"jira-mcp read issue returned no issue: {name} was not found")
        if not (record := _one_issue(output)):
            raise TrackerError(f"jira-mcp read issue returned no issue: {excerpt(str(output))}")
        return record

    def transitions(self, name: str) -> Any:
        return list_in(self._call("list_transitions", issue=name, expand="transitions.fields"), ("transitions",))

    def transition(self, name: str, status: str, given: Json | None = None) -> None:
        if self._takes("update_status", "status"):
            way, screen = {"status": status}, None
        elif chosen := self.find_transition(name, status):
            way, screen, status = {"transition": str(chosen["id"])}, chosen.get("fields"), self.target(chosen)
        else:
            return
        values = fields.for_transition(screen, status, self.settings.options["transition_fields"]) | (given or {})
        self._moves.add(name)
        try:
            self._call("update_status", issue=name, screen_fields=values or None, **way)
        except McpError as error:
            raise fields.refusal(
                f"move {name} to {status}", str(error), screen, f"transition_fields.{status}"
            ) from None

    def status_after(self, name: str, status: str) -> str:
        """A server that takes a status by name need not list transitions, and then the name is all there is."""
        is_listed = self._tool("list_transitions") in (self._server.session().tools or ())
        return super().status_after(name, status) if is_listed or not self._takes("update_status", "status") else status

    def comments(self, name: str) -> list[Any]:
        if self._tool("list_comments"):
            return all_pages("jira", "comments", self._pager("list_comments", COMMENT_LISTS, issue=name).fetch)
        output = self._call("read_issue", issue=name, fields=["comment"], limit=MAX_COMMENTS)
        if not (record := _one_issue(output)):
            raise TrackerError(f"jira-mcp list comments failed: {excerpt(str(output))}")
        comments = list_in(record, COMMENT_LISTS) or []
        start, total = (first_value(fields_of(record), f"comment.{key}") for key in ("startAt", "total"))
        if total and (start or 0) + len(comments) < total:
            cause = (
                f"{self._tool('read_issue')} gave {len(comments)} of the {total} comments of {name}, and not the last"
            )
            raise TrackerError(
                f"jira-mcp error: {cause}. Name a tool that pages under tracker.mcp.tools.list_comments."
            )
        if start or (total is None and len(comments) >= MAX_COMMENTS):
            # It has no time, so it sorts first and is never a new comment.
            return [{"body": sign(f"The MCP server gives only the last {len(comments)} comments.")}, *comments]
        return comments

    def write_comment(self, name: str, markdown: str, comment_id: str | None = None) -> Any:
        try:
            output = self._send_comment(name, sign(markdown), comment_id)
        except McpError as error:
            raise McpError(f"jira-mcp {'update' if comment_id else 'add'} comment failed: {error}") from None
        if isinstance(output, str):
            output = {"id": found[1]} if (found := re.search(r"\bid:\s*([\w-]+)", output, re.IGNORECASE)) else {}
        record = next((part for part in (dig(output, "comment"), output) if isinstance(part, dict)), {})
        return {"body": markdown} | record | {"id": first_text(record, "id", "commentId", "comment_id") or comment_id}

    def project_type(self, record: Any) -> str | None:
        """mcp-atlassian leaves it out of an issue."""
        project = (first_text(record, "key", "identifier") or "").rpartition("-")[0]
        if kind := super().project_type(record) or self._project_types.get(project) or self._ask_project_type(project):
            self._project_types[project] = kind
        return kind

    def attachments(self, issue_id: str) -> Sequence[Attachment]:
        return super().attachments(issue_id) if self._gives_files() else ()

    def file_reader(self, name: str) -> Callable[[Json], Iterable[bytes]]:
        @cache
        def all_files() -> list[Any]:
            return self._server.parts(*self._request("download_attachments", issue=name))

        return lambda attachment: [content_of(attachment, all_files())]

    def create(self, draft: Draft) -> tuple[str, str]:
        values = {
            "project": draft.project,
            "issue_type": self.settings.options["issue_type"],
            "title": draft.title,
            "description": draft.markdown or None,
            "status": draft.status or None,
            "assignee": draft.assignee,
        }
        try:
            output = self._call("create_issue", **values, **self._further_values(draft))
        except McpError as error:
            raise fields.refusal(f"create an issue in {draft.project}", str(error), None, "create_fields") from None
        created = _one_issue(output)
        if not (key := first_text(created, "key", "identifier")):
            raise outcome_unknown(f"jira-mcp create issue returned no issue: {excerpt(str(output))}")
        return first_text(created, "id") or key, key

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
            comments=self._check_comments,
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
        found = self.listing(self._first_page(jql.one_of("status", self.settings.active_states))).issues
        if shown := ", ".join(sorted({issue.state for issue in found if not self.settings.is_active(issue.state)})):
            cause = f"the server shows issues in the active states as {shown}, so they would not run"
            return Finding("states", "error", f"{cause}. Set the language of its Jira account to English.")
        return "Jira accepts a search for the active states"

    def _check_comments(self) -> Finding | str:
        """One issue is enough: a server that leaves out the types of accounts and projects does so everywhere."""
        for sample in self._first_page_of(jql.scoped(self.settings), ("project", "reporter"))[:1]:
            kind = self.project_type(sample)
            faults = [f"comments will fail: {refusal}"] if (refusal := self._comment_refusal(kind)) else []
            if not (kind or dig(fields_of(sample), "reporter", "accountType") or self.settings.options["users"]):
                faults.append(UNKNOWN_AUTHORS)
            if faults:
                return Finding("comments", "warning", " Also, ".join(faults))
        return "nothing suggests that customers could steer agents or read their comments"

    def _ask_project_type(self, project: str) -> str | None:
        """The first tool tells it on Cloud. The second is for Data Center, and also finds nothing when it fails."""
        listed = self._server.session().tools or ()
        if self._tool("search_projects") in listed:
            found = list_in(self._call("search_projects", search_text=project, limit=PAGE_SIZE), ("values",)) or ()
            if kind := next(
                (first_text(each, "projectTypeKey") for each in found if first_text(each, "key") == project), None
            ):
                return kind
        if self._tool("find_service_desk") in listed:
            with suppress(McpError):  # On Cloud, or on a site without Jira Service Management.
                if dig(self._call("find_service_desk", project=project), "service_desk"):
                    return "service_desk"
        return None

    def _first_page(self, *clauses: str) -> list[Any]:
        return self._first_page_of(jql.scoped(self.settings, *clauses), FIELDS)

    def _first_page_of(self, query: str, field_ids: Sequence[str]) -> list[Any]:
        return list(self._pager("search", ISSUE_LISTS, jql=query, fields=field_ids).fetch(None).items)

    def _comment_refusal(self, project_type: str | None) -> str | None:
        """Why no comment is written, if customers might read it.

        mcp-atlassian may ignore `public`, so only the workflow can say that it works.
        """
        is_internal = self._options["arguments"].get("public") is False and self._takes("comment", "public")
        if self.settings.options["public_comments"] or is_internal:
            return None
        return {"service_desk": PUBLIC_COMMENT, None: UNKNOWN_PROJECT}.get(project_type)

    def _send_comment(self, name: str, body: str, comment_id: str | None) -> Any:
        is_public = self.settings.options["public_comments"]
        kind = None if is_public else self.project_type(self.read(name, ("project",)))
        if refusal := self._comment_refusal(kind):
            raise TrackerError(f"Nothing was written: {refusal}")
        job, public = "update_comment" if comment_id else "comment", None if is_public else False
        tool, given = self._request(job, issue=name, comment=body, comment_id=comment_id, public=public)
        ordinary = {key: value for key, value in given.items() if key != "public"}
        return self._server.call(tool, given if kind in (None, "service_desk") else ordinary, write=True)

    def _gives_files(self) -> bool:
        """Older versions of mcp-atlassian save them on the server's own disk, in a folder that they require."""
        listed = self._server.session().tools or {}
        schema = listed.get(self._tool("download_attachments") or "")
        return schema is not None and {*schema.get("required", ())} <= {*spelling("issue", schema)}

    def _matching(self, names: Sequence[str], *clauses: str, strict: bool = False) -> Listing:
        """Jira may refuse a whole query because one of its issues is gone. Unless `strict`, that finds none."""
        records = []
        for chunk in chunks(names, PAGE_SIZE):
            try:
                records += self.search(" AND ".join((jql.by_names(chunk), *clauses)))
            except McpError as error:
                if strict or not NO_SUCH_ISSUE.search(str(error)):
                    raise
        return asked_for(names, self.listing(list(map(self._up_to_date, records))))

    def _up_to_date(self, record: Any) -> Any:
        if self._moves.has(record):
            with suppress(McpError):  # It may be gone since, which a search will show.
                return self.read(first_text(record, "key", "id") or "")
        return record

    def _pager(self, job: str, paths: Sequence[str], **values: Any) -> Pager:
        return Pager(str(self._tool(job)), partial(self._call, job), partial(self._takes, job), paths, **values)

    def _tool(self, job: str) -> str | None:
        listed, chosen = self._server.session().tools, self._options["tools"].get(job)
        names = TOOLS[job] if chosen is None else (chosen,)
        tool = next((name for name in names if name and (listed is None or name in listed)), None)
        # Atlassian's tool for new comments also edits them, but not in every version.
        lacks_comment_id = listed and tool and not spelling("comment_id", listed[tool])
        if job == "update_comment" and lacks_comment_id:
            return chosen or None
        return tool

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

    def _further_values(self, draft: Draft) -> Json:
        """Most servers take a new issue's labels only among its further fields, where `mcp.arguments` may have some."""
        labels, names = {"labels": draft.labels} if draft.labels else {}, self._takes("create_issue", "more_fields")
        own = labels if self._takes("create_issue", "labels") or not names else {}
        more = draft.fields | ({} if own else labels)
        fixed = self._options["arguments"].get(names[0]) if names else None
        return own | ({"more_fields": (fixed if isinstance(fixed, dict) else {}) | more} if more else {})

    def _needs_key(self, job: str, name: str) -> bool:
        return name.isdecimal() and {*self._takes(job, "issue")} <= {"issue_key", "issueKey", "key"}

    def _call(self, job: str, **values: Any) -> Any:
        return self._server.call(*self._request(job, **values), job not in READS)

    def _request(self, job: str, **values: Any) -> tuple[str, Json]:
        """The tool, and its arguments."""
        schema, tool = self._schema(job), str(self._tool(job))
        if self._needs_key(job, values.get("issue", "")):
            values["issue"] = self.issue(self.read(values["issue"])).identifier
        return tool, arguments(tool, schema, values, self._options["arguments"])


def _one_issue(output: Any) -> Any:
    candidates = (dig(output, "issue"), output, *(list_in(output, ISSUE_LISTS) or ()))
    return next((record for record in candidates if first_text(record, "key", "identifier")), None)
