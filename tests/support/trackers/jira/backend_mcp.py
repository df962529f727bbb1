"""Jira behind a server built on the official `mcp` package, which keeps the sessions and checks the arguments.

The stand-in is a proxy before it, to log requests and inject faults. The servers' tools come in several dialects.
"""

import functools
import http.client
import json
import socket
import threading
from base64 import b64encode

from tests.support.rig import until
from tests.support.trackers.jira.site import Refused, Site, SiteBackend
from tests.support.trackers.standin import Response, StandIn

PAGE_SIZE = 50
CLOUD = "example.atlassian.net"


def snake_case_tools(site):
    """Flat records that omit what is empty, paging by offset, and keys only."""

    def flat(issue, fields):
        record = site.record(issue, fields.split(","))
        return {"id": record["id"], "key": record["key"]} | {k: v for k, v in record["fields"].items() if v}

    def by_key(key):
        if key.isdecimal():
            raise Refused(400, f"{key} is not a key")
        return key

    def jira_search(jql: str, fields: str = "summary", limit: int = 10, start_at: int = 0):
        found = site.search(jql)
        page = found[start_at : start_at + min(limit, PAGE_SIZE)]
        return {"total": len(found), "issues": [flat(issue, fields) for issue in page]}

    def jira_get_issue(issue_key: str, fields: str = "summary"):
        return flat(site.get(by_key(issue_key)), fields)

    def jira_transition_issue(issue_key: str, status: str):
        site.change(by_key(issue_key), state=status.title())
        return "Moved."

    def jira_get_comments(issue_key: str, start_at: int = 0, limit: int = 10):
        return site.get(by_key(issue_key))["comments"][start_at : start_at + limit]

    def jira_add_comment(issue_key: str, comment: str):
        return f"Added a comment, id: {site.comment(by_key(issue_key), comment)['id']}"

    def jira_update_comment(issue_key: str, comment_id: str, body: str):
        return {"comment": site.edit(issue_key, comment_id, body)}

    def jira_create_issue(
        project_key: str,
        summary: str,
        issue_type: str,
        description: str | None = None,
        assignee: str | None = None,
        additional_fields: str = "{}",
    ):
        labels = json.loads(additional_fields).get("labels", ())
        return {"issue": flat(site.create(project_key, summary, description, labels, assignee), "summary")}

    def jira_create_issue_link(link_type: str, inward_issue_key: str, outward_issue_key: str):
        site.link(link_type, by_key(inward_issue_key), by_key(outward_issue_key))
        return "Linked."

    return (
        *(jira_search, jira_get_issue, jira_transition_issue, jira_get_comments),
        *(jira_add_comment, jira_update_comment, jira_create_issue, jira_create_issue_link),
    )


def mcp_atlassian_tools(site):
    """As the mcp-atlassian package is on Jira Cloud. It leaves out the types of accounts and projects, and the
    targets of transitions. Its search has no total and ignores the offset, and its times are local.
    """
    site.obeys_public = True  # As older versions do, and 0.23 only in its JIRA_INTERNAL_ONLY_PROJECTS.

    def user(record):
        return record and {
            "account_id": record["accountId"],
            "name": record["displayName"],
            "display_name": record["displayName"],
        }

    def post(record, *kept):
        return {key: record[key] for key in (*kept, "created")} | {"author": user(record["author"])}

    def flat(issue, fields, comment_limit=0):
        known = site.record(issue, fields.split(","))["fields"]
        known |= {key: user(known[key]) for key in ("assignee", "reporter") if key in known}
        known |= {"project": {"key": "ENG"}} if "project" in known else {}
        known |= {"updated": "2026-03-01 13:00:00 CET"} if "updated" in known else {}
        if known.pop("comment", None):
            known["comments"] = [post(comment, "id", "body") for comment in issue["comments"][-comment_limit:]]
        if files := known.pop("attachment", None):
            known["attachments"] = [post(file, "filename", "size") | {"url": file["content"]} for file in files]
        return {"id": issue["id"], "key": issue["key"]} | {key: value for key, value in known.items() if value}

    def jira_search(jql: str, fields: str, limit: int = 10, start_at: int = 0, page_token: str | None = None):
        found, start = site.search(jql), int(page_token or 0)
        token = {"next_page_token": str(start + limit)} if start + limit < len(found) else {}
        return {"total": -1, "issues": [flat(issue, fields) for issue in found[start : start + limit]]} | token

    def jira_get_issue(issue_key: str, fields: str, comment_limit: int = 10):
        return flat(site.get(issue_key), fields, comment_limit)

    def jira_get_transitions(issue_key: str):
        return [{"id": int(each["id"]), "name": each["name"]} for each in site.transitions(issue_key)]

    def jira_transition_issue(issue_key: str, transition_id: str, fields: str | None = None):
        site.transition(issue_key, transition_id, json.loads(fields or "{}") if isinstance(fields, str) else fields)
        return {"message": "Moved"}

    def jira_add_comment(issue_key: str, body: str, public: bool | None = None):
        public = public if site.obeys_public else None
        if public is not None and site.project_type != "service_desk":
            raise Refused(404, f"Issue {issue_key} is not a JSM service desk issue or does not exist")
        return post(site.comment(issue_key, body, is_internal=public is False), "id", "body")

    def jira_search_projects(query: str):
        return [{"key": f"{query}X", "projectTypeKey": "business"}, {"key": query, "projectTypeKey": site.project_type}]

    def jira_download_attachments(issue_key: str):
        from mcp.types import BlobResourceContents, EmbeddedResource, TextContent

        def part(file):
            name, encoded = file["filename"], b64encode(file["bytes"]).decode()
            if file["mimeType"].startswith("image/"):
                blob = BlobResourceContents(uri=f"attachment:///{issue_key}/{name}", blob=encoded)
                return EmbeddedResource(type="resource", resource=blob)
            return TextContent(type="text", text=json.dumps({"filename": name, "content": encoded}))

        files = [site.files[file["id"]] for file in site.get(issue_key).get("attachment", ())]
        return (TextContent(type="text", text=json.dumps({"success": True, "failed": []})), *map(part, files))

    return (
        *(jira_search, jira_get_issue, jira_get_transitions, jira_transition_issue),
        *(jira_add_comment, jira_search_projects, jira_download_attachments),
    )


def cutting_tools(site):
    """Atlassian's server while it gives 5 issues of each page, and counts and pages as if it had given them all."""

    def searchJiraIssuesUsingJql(cloudId: str, jql: str, fields: list[str], maxResults: int, nextPageToken: str = "0"):
        found, start = site.search(jql), int(nextPageToken)
        page, has_next = found[start : start + maxResults], start + maxResults < len(found)
        info = {"hasNextPage": has_next, "endCursor": str(start + maxResults) if has_next else None}
        counts = {"totalCount": len(found), "remainingCount": len(page[5:])}
        return {"issues": {"nodes": [site.record(issue, fields) for issue in page[:5]], "pageInfo": info} | counts}

    return (searchJiraIssuesUsingJql, *atlassian_tools(site)[1:])


def atlassian_tools(site):
    """Named as Atlassian's are: a cloud id on each, Jira's own records, paging by token, transitions by id."""

    def searchJiraIssuesUsingJql(cloudId: str, jql: str, fields: list[str], maxResults: int, nextPageToken: str = "0"):
        found, start = site.search(jql), int(nextPageToken)
        end = start + maxResults
        page = {"issues": [site.record(issue, fields) for issue in found[start:end]], "isLast": end >= len(found)}
        return page | ({} if page["isLast"] else {"nextPageToken": str(end)})

    def getJiraIssue(cloudId: str, issueIdOrKey: str, fields: list[str]):
        return site.record(site.get(issueIdOrKey), fields)

    def getTransitionsForJiraIssue(cloudId: str, issueIdOrKey: str, expand: str | None = None):
        return {"transitions": site.transitions(issueIdOrKey, expand)}

    def transitionJiraIssue(cloudId: str, issueIdOrKey: str, transition: dict, fields: dict | None = None):
        site.transition(issueIdOrKey, transition["id"], fields)
        return {"success": True}

    def addCommentToJiraIssue(cloudId: str, issueIdOrKey: str, commentBody: str, commentId: str | None = None):
        return site.edit(issueIdOrKey, commentId, commentBody) if commentId else site.comment(issueIdOrKey, commentBody)

    def createJiraIssue(
        cloudId: str,
        projectKey: str,
        issueTypeName: str,
        summary: str,
        description: str = "",
        assignee_account_id: str = "",
        additional_fields: dict | None = None,
    ):
        labels = (additional_fields or {}).pop("labels", ())
        issue = site.create(projectKey, summary, description, labels, assignee_account_id, additional_fields)
        return {"id": issue["id"], "key": issue["key"]}

    def createIssueLink(cloudId: str, type: str, inwardIssue: str, outwardIssue: str):
        site.link(type, inwardIssue, outwardIssue)
        return {"success": True}

    return (
        *(searchJiraIssuesUsingJql, getJiraIssue, getTransitionsForJiraIssue, transitionJiraIssue),
        *(addCommentToJiraIssue, createJiraIssue, createIssueLink),
    )


class McpServer(StandIn):
    def __init__(self, tools, streams, secret):
        self.site, self._tools, self._streams = Site(), tools, streams
        self.credential = f"Bearer {secret}"
        self.start_upstream()
        super().__init__()

    def start_upstream(self):
        import uvicorn  # These take a second, which other providers' tests need not pay.
        from mcp.server.mcpserver import MCPServer
        from mcp.server.mcpserver.exceptions import ToolError

        def served(function):
            @functools.wraps(function)
            def call(**arguments):
                try:
                    output = function(**arguments)
                except Refused as refusal:
                    raise ToolError(str(refusal)) from None
                return output if isinstance(output, str | tuple) else json.dumps(output)

            return call

        server = MCPServer("jira", log_level="CRITICAL")
        for function in self._tools(self.site):
            server.add_tool(served(function))
        app = server.streamable_http_app(json_response=not self._streams)
        listener = socket.create_server(("127.0.0.1", 0))
        self._port = listener.getsockname()[1]
        self._upstream = uvicorn.Server(uvicorn.Config(app, log_config=None, log_level="critical"))
        self._thread = threading.Thread(target=self._upstream.run, args=([listener],), daemon=True)
        self._thread.start()
        until("the MCP server listens", lambda: self._upstream.started, pause=0.002)

    def stop_upstream(self):
        self._upstream.should_exit = True
        self._thread.join()

    def close(self):
        super().close()
        self._upstream.should_exit = True  # It takes 0.2 s to end, which no test need wait for.

    def handle(self, request):
        if request.headers["Authorization"] != self.credential:
            return self.fault_expired_token(request)
        assert request.json["method"] == "initialize" or request.headers["MCP-Protocol-Version"]
        upstream = http.client.HTTPConnection("127.0.0.1", self._port)
        headers = {name: value for name, value in request.headers.items() if name != "Host"}
        upstream.request(request.method, request.path, request.body, headers)
        with upstream.getresponse() as reply:
            kept = {name: reply.headers[name] for name in ("Content-Type", "Mcp-Session-Id") if name in reply.headers}
            response = Response(reply.read(), reply.status, kept)
        upstream.close()
        return response

    def answer(self, request, output, is_error=False):
        content = [{"type": "text", "text": output if isinstance(output, str) else json.dumps(output)}]
        return Response(
            {"jsonrpc": "2.0", "id": request.json["id"], "result": {"content": content, "isError": is_error}}
        )

    def fault_tool_error(self, request):
        return self.answer(request, "Jira answered 503", is_error=True)

    def fault_prose(self, request):
        return self.answer(request, "Please sign in to Jira again.")

    def fault_rpc_error(self, request):
        error = {"code": -32603, "message": "Session not found in the issue cache"}
        return Response({"jsonrpc": "2.0", "id": request.json["id"], "error": error})

    def fault_bad_cursor(self, request):
        if request.json["method"] != "tools/call":
            return self.serve(request)
        return self.answer(request, {"issues": [], "total": 101, "isLast": False})


class JiraMcp(SiteBackend):
    name = "jira-mcp"
    faults = (*SiteBackend.faults, "tool_error", "prose", "rpc_error")
    rich = staticmethod(str)
    tools, streams, extra = staticmethod(snake_case_tools), False, {}

    def __init__(self, folder):
        super().__init__(folder)
        self.server = McpServer(self.tools, self.streams, self.secret)

    def mcp(self, **overrides):
        return {"url": f"{self.server.url}/mcp", "token": self.secret} | self.extra | overrides

    def config(self):
        return {"provider": "jira-mcp", "project_keys": ["ENG"], "mcp": self.mcp()}

    def is_write(self, request):
        tool = request.json.get("params", {}).get("name", "").lower()
        return bool(tool) and not any(verb in tool for verb in ("search", "get"))


class JiraMcpStreaming(JiraMcp):
    name = "jira-mcp-streaming"
    tools, streams = staticmethod(atlassian_tools), True
    extra = {"arguments": {"cloudId": CLOUD}}


class McpAtlassian(JiraMcp):
    """It has only the tools in which that package is peculiar, so it is not in the shared suite."""

    name, tools = "jira-mcp-atlassian", staticmethod(mcp_atlassian_tools)


class JiraMcpCutting(JiraMcpStreaming):
    name, tools = "jira-mcp-cutting", staticmethod(cutting_tools)
