import pytest

from lorenz.sdk import Listing, ToolError, TrackerError
from lorenz.workflow.errors import WorkflowError
from lorenz.workflow.load import load_workflow
from tests.support.trackers.jira.backend import Jira
from tests.support.trackers.jira.backend_data_center import JiraDataCenter
from tests.support.trackers.jira.backend_mcp import JiraMcp, JiraMcpStreaming, McpAtlassian
from tests.support.trackers.jira.site import ADA, paragraph
from tests.support.trackers.protocol import on
from tests.support.trackers.standin import Response, StandIn

everywhere = on(Jira, JiraDataCenter, JiraMcp, JiraMcpStreaming)


def call(connection, tool, **arguments):
    return connection.call(f"jira_{tool}", arguments, "10001")


@everywhere
def test_only_labelled_issues_of_the_account_run_and_taking_either_away_shows(backend, client):
    kept, unlabelled, reassigned, finished = (backend.seed(title).id for title in "abcd")
    assert len(client.candidates().issues) == 4
    backend.site.change(unlabelled, labels=[])
    backend.site.change(reassigned, assignee=ADA)
    backend.site.change(finished, labels=[], state="Done")

    assert [issue.id for issue in client.candidates().issues] == [kept]
    refreshed = client.by_ids([finished, reassigned, unlabelled, kept]).issues
    assert [(i.id, i.assigned_to_worker) for i in refreshed] == [(finished, True), (reassigned, False), (kept, True)]


@everywhere
@pytest.mark.parametrize("assignee", ["ada@example.com", ADA["accountId"]])
def test_the_assignee_may_be_an_email_address_that_jira_hides(backend, assignee):
    assignee = assignee.removeprefix("557058:") if isinstance(backend, JiraDataCenter) else assignee  # A user name.
    mine, hers = backend.seed("Mine").id, backend.site.add("Hers", assignee=ADA)["id"]

    refreshed = backend.connect(assignee=assignee).client().by_ids([mine, hers]).issues

    assert [issue.assigned_to_worker for issue in refreshed] == [False, True]


@on(Jira)
def test_values_stay_values_and_order_by_stays_last(backend):
    issue = backend.seed("Any", 'Say "when"')
    scope = 'project in (ENG, "order by \\" x") order by Rank DESC'

    found = backend.connect(jql=scope, active_states=['Say "when"']).fetch().issues

    assert [one.id for one in found] == [issue.id]
    assert backend.site.queries == [
        '(project in (ENG, "order by \\" x")) AND status in ("Say \\"when\\"") '
        'AND assignee = currentUser() AND labels = "agent" order by Rank DESC'
    ]


@on(Jira)
def test_an_issue_name_stays_one_segment_of_the_path(backend, connection):
    backend.seed("Any")
    for name in ("ENG-1/comment", "../myself", "ENG-1?x=1", ".."):
        with pytest.raises(TrackerError, match=r"does not exist|not a valid name"):
            call(connection, "read_issue", issueId=name)


@on(Jira)
def test_an_issue_as_agents_see_it(backend, connection):
    backend.block(backend.seed("Second", description="Use snake_case").id, backend.seed("First", "Done").id)

    issue = call(connection, "read_issue", issueId="eng-1")["issue"]

    assert (issue["description"], issue["priority"], issue["labels"]) == ("Use snake_case", 1, ["agent"])
    assert issue["url"] == f"{backend.server.url}/browse/ENG-1"
    assert issue["blockers"] == [{"id": "10002", "identifier": "ENG-2", "state": "Done", "stateType": "completed"}]


@on(Jira)
def test_an_issue_that_jira_fails_to_fetch_is_not_gone(backend, client):
    issue = backend.seed("Any")
    backend.server.unfetchable.add(issue.id)

    for name in issue:
        assert client.by_ids([name]) == Listing((), {name: "Jira could not fetch it: Try again"})


@on(Jira, JiraMcpStreaming)
def test_a_move_goes_by_status_or_by_transition_and_says_what_is_possible(backend, connection):
    issue = backend.seed("Any").identifier
    for asked, reached in (("Todo", "Todo"), ("start work", "In Progress"), (" done ", "Done")):
        assert call(connection, "update_status", issueId=issue, status=asked)["issue"]["state"] == reached

    with pytest.raises(ToolError, match="jira transition not found for status: Review") as raised:
        call(connection, "update_status", issueId=issue, status="Review")
    assert raised.value.details == {"availableStatuses": ["Todo", "In Progress", "In Review"]}

    with pytest.raises(ToolError, match="ENG-2 was created, so don't create it again"):
        call(connection, "create_issue", title="Follow up", status="Review")


@on(Jira, JiraMcpStreaming)
def test_a_transition_is_described_by_the_status_that_it_leads_to(backend, connection):
    issue = backend.seed("Any")

    for asked, reached in (("todo", "todo"), ("start work", "In Progress"), ("Finish", "Done")):
        described = connection.describe_call(*backend.status_call(issue.identifier, asked), issue.id)
        assert (described.moved, described.state) == (issue.id, reached)


@everywhere
def test_an_agent_edits_its_comment_without_loss_and_is_not_told_of_it(backend, connection, client):
    issue = backend.seed("Any").id
    cursor = client.by_ids([issue]).issues[0].issue_event_cursor
    plan = "## Plan\n\n- [ ] read [the spec](https://example.com)\n\n| a | b |\n| --- | --- |\n| 1 | 2 |"
    comment = call(connection, "comment", issueId=issue, body=plan)["comment"]["id"]

    (read,) = call(connection, "list_comments", issueId=issue)["comments"]
    call(connection, "update_comment", issueId=issue, commentId=comment, body=read["body"].replace("[ ]", "[x]"))
    call(connection, "comment", issueId=issue, body="```\nleft open")

    assert call(connection, "list_comments", issueId=issue)["comments"][0]["body"] == plan.replace("[ ]", "[x]")
    assert client.new_comments(issue, cursor).comments == ()


@on(Jira)
def test_automation_and_customers_do_not_steer(backend, client):
    issue = backend.seed("Any").id
    cursor = client.by_ids([issue]).issues[0].issue_event_cursor
    for kind in ("app", "customer", "atlassian"):
        backend.site.comment(issue, paragraph(kind), ADA | {"accountType": kind})

    assert [(c.author, c.text) for c in client.new_comments(issue, cursor).comments] == [("Ada", "atlassian")]


@everywhere
def test_a_query_takes_ids_jql_or_states(backend, connection):
    backend.seed("Ours"), backend.site.add("Elsewhere", labels=(), project="OPS"), backend.seed("Over", "Done")

    def titles(**source):
        return [row["title"] for row in call(connection, "query", **source)["rows"]]

    assert titles() == ["Ours"]
    assert titles(issueIds=["OPS-2", "ENG-1"], states=["Done"]) == ["Elsewhere", "Ours"]
    assert titles(jql="project = OPS") == ["Elsewhere"]
    assert titles(states=["Todo", "Done"], where={"field": "stateType", "op": "eq", "value": "completed"}) == ["Over"]


@on(Jira)
@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"email": "", "base_url": "https://example.atlassian.net"}, "tracker.email is required for jira tracker"),
        ({"deployment": "server"}, "tracker.deployment must be cloud or data_center"),
        ({"deployment": "Data Center", "cloud_id": "1"}, "would send a Data Center's token to Atlassian"),
        ({"transition_fields": {"resolution": "Done"}}, "must map each status to fields"),
        ({"public_comments": "no"}, "tracker.public_comments is invalid: expected a boolean"),
        ({"provider": "jira-mcp", "mcp": {"headers": {"A": "Token $UNSET"}}}, "tracker.mcp.headers.A has no value"),
        ({"base_url": "example.atlassian.net"}, "tracker.base_url must be a URL"),
        ({"project_keys": [], "jql": "ORDER BY rank"}, "tracker.jql or tracker.project_keys is required"),
        ({"project_keys": "ENG"}, "tracker.projectKeys must be a list of strings"),
        ({"provider": "jira-mcp"}, "tracker.mcp.url is required for jira-mcp tracker"),
        ({"provider": "jira-mcp", "mcp": "x"}, "tracker.mcp must be a map"),
        ({"provider": "jira-mcp", "mcp": {"uri": "x"}}, r"unsupported tracker.mcp key\(s\): uri"),
        ({"provider": "jira-mcp", "mcp": {"tools": {"find": "x"}}}, r"unsupported tracker.mcp.tools key\(s\): find"),
        ({"provider": "jira-mcp", "mcp": {"headers": {"a": 1}}}, "tracker.mcp.headers must be a map of strings"),
    ],
)
def test_a_wrong_option_is_named(backend, given, message):
    with pytest.raises(WorkflowError, match=message):
        backend.connect(**given)


def test_every_fault_under_mcp_is_named_at_once_with_its_line(tmp_path):
    mcp = "{url: example.com, token: 1, headers: [], tools: {search: 1, find: x}}"
    source = f"---\ntracker:\n  kind: jira-mcp\n  project_keys: [ENG]\n  mcp: {mcp}\n---\n"
    with pytest.raises(WorkflowError) as raised:
        load_workflow(tmp_path / "WORKFLOW.md", source=source, environ={})

    assert [problem.line for problem in raised.value.problems] == [5] * 5
    for fault in (
        "url must be a URL",
        "token must be a string",
        "headers must be",
        "tools.search must be",
        "tools key",
    ):
        assert f"tracker.mcp.{fault}" in str(raised.value)


@on(JiraMcp, JiraMcpStreaming)
def test_a_restarted_server_gets_a_new_handshake_and_the_write_once(backend, connection):
    issue = backend.seed("Any").identifier
    connection.fetch()
    backend.server.stop_upstream()
    backend.server.start_upstream()

    call(connection, "comment", issueId=issue, body="once")

    session = ["initialize", "notifications/initialized", "tools/list", "tools/call"]
    methods = [request.json["method"] for request in backend.server.requests]
    assert methods == [*session, "tools/call", *session, "tools/call"]  # The project's type is read before the write.
    assert len(backend.comments(issue)) == 1


@on(JiraMcp)
def test_a_failed_write_is_an_error_and_is_tried_once(backend, connection):
    issue = backend.seed("Any").identifier
    backend.server.inject("tool_error", when=backend.is_write)

    with pytest.raises(TrackerError, match=r"jira-mcp add comment failed: .*Jira answered 503"):
        call(connection, "comment", issueId=issue, body="once")
    assert sum(map(backend.is_write, backend.server.requests)) == 1


@on(JiraMcp, JiraMcpStreaming)
def test_an_issue_is_not_gone_when_the_server_sees_nothing_at_all(backend, client):
    issue = backend.seed("Any").id
    backend.site.issues.clear()  # As Jira looks to a server whose own token has expired.

    assert "check its Jira credential" in client.by_ids([issue]).unreadable[issue]


@on(JiraMcpStreaming)
def test_a_missing_tool_or_argument_names_the_option_to_set(backend):
    for wrong, fix in (
        ({"arguments": {}}, r"needs cloudId. Set that under tracker.mcp.arguments"),
        ({"tools": {"search": "find"}}, r"no tool find. Set tracker.mcp.tools.search to one of: searchJira"),
    ):
        with pytest.raises(TrackerError, match=fix):
            backend.connect(mcp=backend.mcp(**wrong)).fetch()


@on(Jira)
def test_a_project_out_of_sight_is_an_error_and_not_no_issues_or_gone(backend):
    client = backend.connect(project_keys=["OPS"]).client()

    for read in (client.candidates, lambda: client.by_ids(["10001"])):
        with pytest.raises(TrackerError, match="no Jira project has the key OPS"):
            read()
    assert backend.connect(project_keys=["OPS", "ENG"]).fetch() == Listing()


@on(McpAtlassian)
def test_a_full_last_page_is_the_end_and_local_times_get_a_warning(backend, client):
    for total in (50, 100):
        ids = [backend.seed("Any").id for _ in range(50)]
        assert (len(client.candidates().issues), len(client.by_ids(ids).issues)) == (total, 50)

    assert any("comments can't reach running agents" in finding.message for finding in client.check())


@on(JiraMcp)
def test_a_credential_in_a_header_of_its_own_is_kept_out_of_errors(backend):
    backend.server.fault_echo = lambda request: Response({"refused": request.headers["X-Api-Key"]}, 403)
    backend.server.inject("echo")

    with pytest.raises(TrackerError, match="refused") as raised:
        backend.connect(mcp=backend.mcp(headers={"x-api-key": "gateway-credential"})).fetch()
    assert "gateway-credential" not in str(raised.value)


@on(Jira)
def test_a_comment_that_cannot_be_read_hides_no_later_one(backend, client):
    issue = backend.seed("Any").id
    cursor = client.by_ids([issue]).issues[0].issue_event_cursor
    backend.site.comment(issue, {"type": "doc", "content": [{"type": "date", "attrs": {"timestamp": "soon"}}]})
    backend.person_comments(issue, "Use the blue one")

    odd, plain = client.new_comments(issue, cursor).comments

    assert "can't read this comment" in odd.text and plain.text == "Use the blue one"


class Gateway(StandIn):
    """Knows `tools/call` alone, and answers in a stream that has other messages in it."""

    rows = (
        '{"rows": [{"id": "7", "identifier": "ENG-7", "title": "Old", "state": "Todo", "state_type": "unstarted"},'
        '{"id": "8", "key": "ENG-8", "status": {"name": "New", "category": "To Do"},'
        '"updated": "2026-03-01 12:00:00 UTC"}]}'
    )

    def handle(self, request):
        assert request.headers["Authorization"] == "Basic abc"
        if request.json["method"] != "tools/call":
            return Response({"error": "unknown method"}, 400)
        stream = (
            ': hello\r\n\r\ndata: {"jsonrpc": "2.0", "method": "notifications/message"}\r\n\r\n'
            f'event: message\r\ndata: {{"jsonrpc": "2.0", "id": {request.json["id"]},\r\n'
            f'data: "result": {self.rows}}}\r\n\r\n'
        )
        return Response(stream.encode(), headers={"Content-Type": "text/event-stream"})


@on(Jira)
def test_a_gateway_without_a_handshake_still_works(backend):
    backend.server.close()
    gateway = backend.server = Gateway()
    mcp = {"url": gateway.url, "token": "unused", "headers": {"authorization": "Basic abc"}, "tools": {"readIssue": ""}}

    old, flat = backend.connect(provider="jira-mcp", mcp=mcp).fetch(["ENG-7", "ENG-8"]).issues

    assert (old.title, old.assigned_to_worker) == ("Old", True)
    assert (flat.state_type, flat.updated_at, flat.issue_event_cursor) == (
        "unstarted",
        "2026-03-01T12:00:00Z",
        "1772366400000",
    )
    assert set(gateway.requests[-1].json["params"]["arguments"]) == {"jql", "fields"}


@on(McpAtlassian)
def test_where_transitions_come_without_targets_the_workflow_names_them(backend, connection):
    issue = backend.seed("Any")
    with pytest.raises(ToolError, match=r"can move to: Start work, Finish.*tracker\.mcp\.transitions"):
        connection.move(issue.id, "Done")
    told = backend.connect(mcp=backend.mcp(transitions={"finish": "Done"}))

    assert told.describe_call(*backend.status_call(issue.identifier, "Finish"), issue.id).state == "Done"
    told.move(issue.id, "Done")
    assert backend.state(issue.id) == "Done"
    assert told.client().target({"name": "Start Progress"}) == "In Progress"
