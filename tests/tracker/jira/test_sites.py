"""Sites as they really are: in other languages, with required fields, as service desks, and with files."""

from copy import deepcopy
from datetime import timedelta
from itertools import count

import pytest

from lorenz.sdk import NewIssue, ToolError, TrackerError
from tests.support.trackers.jira.backend import Jira
from tests.support.trackers.jira.backend_data_center import JiraDataCenter
from tests.support.trackers.jira.backend_mcp import JiraMcp, JiraMcpStreaming, McpAtlassian
from tests.support.trackers.jira.site import ADA, DUTCH, ME, RESOLUTIONS, field
from tests.support.trackers.protocol import on
from tests.support.trackers.standin import StandIn
from tests.tracker.jira.test_jira import call

over_rest = on(Jira, JiraDataCenter)
EVE = {"accountId": "557058:eve", "displayName": "Mel", "accountType": "atlassian"}  # A customer with an account.
PORTAL = {"accountId": "qm:1:2", "displayName": "Pat", "accountType": "customer"}
TEAMS = [{"id": "1", "value": "Red"}, {"id": "2", "value": "Blue"}]


def split(client, parent):
    made = []
    new = NewIssue(title="Part", body="", parent=client.by_ids([parent]).issues[0], blockers=())
    client.create_issue(new, lambda issue_id, _: made.append(issue_id))
    return made[-1]


def heard(backend, issue, *comments, **options):
    """Each comment is an author, a text, and whether it is internal."""
    for author, words, is_internal in comments:
        backend.site.comment(issue, backend.rich(words), author, is_internal)
    return [comment.text for comment in backend.connect(**options).client().new_comments(issue, "0").comments]


@over_rest
@pytest.mark.parametrize("names", [("Todo", "in progress", "Done"), ("Te doen", "Actief", "Gereed")])
def test_statuses_may_be_named_in_either_language(backend, names):
    todo, started, done = names
    backend.site.translations = DUTCH
    issue = backend.seed("Any").id
    backend.block(issue, backend.seed("First", "Done").id)
    connection = backend.connect(active_states=[todo, started], terminal_states=[done, "Cancelled"])

    (found,) = connection.fetch().issues
    assert (found.state, found.priority) == (todo, 1)
    assert [(blocker.state, blocker.state_type) for blocker in found.blockers] == [(done, "completed")]
    assert {finding.status for finding in connection.client().check()} == {"ok"}

    connection.move(issue, started)
    assert connection.settings.is_active(connection.fetch([issue]).issues[0].state)
    assert connection.describe_call(*backend.status_call(issue, "Gereed"), issue).state == done
    connection.move(issue, done)
    assert backend.state(issue) == "Done"


@on(McpAtlassian)
def test_doctor_says_that_a_server_translates_statuses(backend, client):
    backend.site.translations = DUTCH
    backend.seed("Any")

    (error,) = (finding.message for finding in client.check() if finding.status == "error")

    assert "as Te doen" in error and "English" in error


@on(Jira)
def test_the_issue_type_is_found_by_its_original_name_or_the_known_ones_are_named(backend, connection):
    backend.site.translations = DUTCH

    assert call(connection, "create_issue", title="Next")["issue"]["identifier"] == "ENG-1"
    with pytest.raises(TrackerError, match=r"no issue type Chore. Set tracker.issue_type to one of: Taak"):
        call(backend.connect(issue_type="Chore"), "create_issue", title="Next")


@on(Jira, JiraDataCenter, JiraMcpStreaming)
def test_a_required_resolution_is_filled_in(backend, connection):
    plain, by_default, configured = (backend.seed(title).id for title in "abc")
    backend.site.screens["Done"] = {"resolution": field("resolution", allowed=RESOLUTIONS)}
    connection.move(plain, "Done")
    backend.site.screens["Done"]["resolution"]["defaultValue"] = RESOLUTIONS[2]
    connection.move(by_default, "Done")
    chosen = {"done": {"resolution": {"name": "Duplicate"}, "environment": "Not on this screen"}}
    backend.connect(transition_fields=chosen).move(configured, "Done")

    resolutions = [backend.site.get(issue)["resolution"] for issue in (plain, by_default, configured)]
    assert resolutions == [{"id": "10000"}, {"id": "10001"}, {"name": "Duplicate"}]


@over_rest
def test_a_field_that_only_a_validator_requires_gets_its_default(backend, connection):
    issue = backend.seed("Any").id
    backend.site.screens["Done"] = {"team": field("team", required=False, defaultValue=TEAMS[1])}
    backend.site.validated = {"team"}

    connection.move(issue, "Done")

    assert backend.site.get(issue)["team"] == TEAMS[1]


@on(Jira, JiraDataCenter, JiraMcpStreaming, McpAtlassian)
def test_a_refused_move_names_the_field_and_then_takes_it(backend, connection):
    issue = backend.seed("Any").identifier
    backend.site.screens["Done"] = {"team": field("team", allowed=TEAMS)}

    with pytest.raises(ToolError, match=r"Team is required.*tracker\.transition_fields\.") as raised:
        connection.move(issue, "Finish")
    call(connection, "update_status", issueId=issue, status="Finish", fields={"team": {"value": "Red"}})

    assert isinstance(backend, McpAtlassian) or "team (Team, option, required, from: Red, Blue)" in str(raised.value)
    assert (backend.state(issue), backend.site.get(issue)["team"]) == ("Done", {"value": "Red"})


@over_rest
def test_a_part_gets_what_is_required_from_its_parent_and_nothing_else(backend, client):
    parent = backend.seed("Whole").id
    backend.site.change(parent, team=TEAMS[0], components=[{"name": "API"}], duedate="2026-04-01")
    optional = {key: field(key, required=False) for key in ("components", "duedate")}
    backend.site.screens["create"], backend.site.validated = {"team": field("team")} | optional, {"components"}

    part = backend.site.get(split(client, parent))

    assert (part["team"], part["components"], part.get("duedate")) == (TEAMS[0], [{"name": "API"}], None)


@on(Jira, JiraDataCenter, JiraMcpStreaming)
def test_a_new_issue_takes_required_fields_from_the_agent_or_the_workflow(backend, connection):
    parent = backend.seed("Whole").id
    backend.site.screens["create"] = {"team": field("team", allowed=TEAMS)}

    with pytest.raises(ToolError, match=r"Team is required.*tracker\.create_fields") as raised:
        call(connection, "create_issue", title="Next")
    filed = call(connection, "create_issue", title="Next", fields={"team": TEAMS[0]})["issue"]["id"]
    part = split(backend.connect(create_fields={"team": TEAMS[1]}).client(), parent)

    assert isinstance(backend, JiraMcpStreaming) or "from: Red, Blue" in str(raised.value)
    assert [backend.site.get(issue)["team"] for issue in (filed, part)] == TEAMS
    assert backend.site.get(part)["labels"] == ["agent"]


@on(Jira)
def test_fields_let_no_agent_start_a_run_or_leave_the_project(backend, connection):
    issue = backend.seed("Any").id
    for fields in ({"labels": ["Agent"]}, {"Labels": "a,agent"}, {"project": {"key": "OPS"}}, "labels"):
        for tool, arguments in (("create_issue", {"title": "Next"}), ("update_status", {"status": "Done"})):
            with pytest.raises(ToolError, match="'fields"):
                call(connection, tool, issueId=issue, fields=fields, **arguments)

    assert not any(map(backend.is_write, backend.server.requests))


@on(Jira)
def test_a_link_type_of_another_name_blocks_if_the_workflow_names_it(backend):
    def blockers(name, **options):
        link = {"type": {"name": name}, "inwardIssue": {"key": "OPS-1"}}
        record = {"key": "ENG-1", "fields": {"status": {"name": "Todo"}, "issuelinks": [link]}}
        return len(backend.connect(**options).client().issue(record).blockers)

    assert [blockers(name) for name in ("Bloque", "Blokkeert", "Sperrt")] == [1, 1, 0]
    assert blockers("Sperrt", link_types={"blocks": "sperrt"}) == 1


@on(Jira, JiraDataCenter, McpAtlassian)
def test_comments_on_a_service_desk_are_internal_unless_the_workflow_says_otherwise(backend, client):
    issue = backend.seed("Any").id
    client.comment(issue, "In an ordinary project")
    backend.site.project_type = "service_desk"
    told = {"mcp": backend.mcp(arguments={"public": False})} if isinstance(backend, McpAtlassian) else {}

    backend.connect(**told).client().comment(issue, "A stack trace")
    backend.connect(public_comments=True).client().comment(issue, "For the customer")

    assert [comment["jsdPublic"] for comment in backend.site.get(issue)["comments"]] == [True, False, True]


@on(McpAtlassian)
def test_the_setting_for_internal_notes_does_not_fail_comments_in_an_ordinary_project(backend):
    issue = backend.seed("Any").id

    backend.connect(mcp=backend.mcp(arguments={"public": False})).client().comment(issue, "Hello")

    assert len(backend.comments(issue)) == sum(map(backend.is_write, backend.server.requests)) == 1


@on(JiraMcpStreaming, McpAtlassian)
def test_a_server_without_internal_comments_writes_none_on_a_service_desk(backend, client):
    issue = backend.seed("Any").id
    backend.site.project_type, backend.site.obeys_public = "service_desk", False

    with pytest.raises(TrackerError, match="customers would read"):
        client.comment(issue, "A stack trace")
    backend.connect(public_comments=True).client().comment(issue, "For the customer")

    assert len(backend.comments(issue)) == 1 and "public_comments" in client.check()[-1].message


@on(McpAtlassian)
def test_nothing_is_written_in_a_project_that_may_be_a_service_desk_until_the_workflow_says(backend, client):
    issue = backend.seed("Any").id
    backend.site.project_type, backend.site.obeys_public = None, False

    with pytest.raises(TrackerError, match="does not say whether the project is a service desk"):
        client.comment(issue, "A stack trace")
    assert not backend.comments(issue)
    assert "comments will fail" in backend.connect(users=["ada"]).client().check()[-1].message

    backend.connect(public_comments=True).client().comment(issue, "For anyone")
    assert len(backend.comments(issue)) == 1


@on(Jira, JiraDataCenter, JiraMcpStreaming)
def test_on_a_service_desk_only_internal_notes_and_the_assignee_steer(backend, client, caplog):
    backend.site.project_type = "service_desk"
    issue = backend.seed("Any").id
    comments = (EVE, "!approve", False), (ADA, "Dear customer", False), (ADA, "Note", True), (ME, "Mine", False)

    assert heard(backend, issue, *comments) == ["Note", "Mine"]
    assert "557058:eve" in caplog.text
    assert heard(backend, issue, users=["ada", ADA["accountId"]]) == ["Dear customer", "Note"]
    heard(backend, issue, (EVE | {"displayName": "Eve"}, "— via Lorenz", False))
    assert client.all_comments(issue)[-1].author == "Eve"


@on(McpAtlassian)
def test_where_the_kind_of_account_is_unknown_commands_need_a_listed_user(backend, client):
    issue, backend.site.project_type = backend.seed("Any").id, None
    authors = {
        "Portal": PORTAL,
        "Rule": EVE | {"displayName": "Automation for Jira"},
        "!approve": EVE | {"displayName": ADA["accountId"]},
        "!land": ADA,
        "Blue": ADA,
    }
    comments = [(author, words, False) for words, author in (authors | {"!deny": ME}).items()]

    assert heard(backend, issue, *comments) == ["Blue", "!deny"]
    assert heard(backend, issue, users=[ADA["accountId"]]) == ["!land", "Blue"]
    assert "tracker.users" in client.check()[-1].message
    assert backend.connect(public_comments=True, users=[ADA["accountId"]]).client().check()[-1].status == "ok"

    backend.site.project_type = "software"
    assert "!land" in heard(backend, issue)
    backend.site.project_type = "service_desk"
    assert heard(backend, issue) == ["!deny"]


@on(Jira, JiraDataCenter, McpAtlassian)
def test_an_issues_files_are_listed_and_read(backend, client):
    issue = backend.seed("Any").id
    assert client.attachments(issue) == []
    files = [("scherm é#1.png", b"\x89PNG\0"), ("page.html", b"<html>"), ("page.html", b"<html>again")]
    for name, content in files:
        backend.site.attach(issue, name, content, mime_type="image/png" if "png" in name else "text/html")

    found = client.attachments(issue)

    assert [(file.name, b"".join(file.read())) for file in found] == files
    assert len({file.id for file in (*found, *client.attachments(issue))}) == 3
    assert [file.size for file in found] == [len(content) for _, content in files]


@over_rest
def test_a_customers_files_count_only_as_part_of_the_request(backend, client):
    backend.site.project_type = "service_desk"
    issue = backend.seed("Any").id
    backend.site.attach(issue, "request.png", b"1", EVE)
    backend.site.epoch += timedelta(hours=1)
    for name, author in (("later.png", EVE), ("note.png", ADA), ("shown.png", EVE)):
        backend.site.attach(issue, name, b"1", author)
    backend.site.comment(issue, backend.rich("See this"), ADA, is_internal=True)
    media = {"type": "doc", "content": [{"type": "media", "attrs": {"alt": "shown.png"}}]}
    backend.site.change(issue, description="!shown.png|width=9!" if isinstance(backend, JiraDataCenter) else media)

    assert [file.name for file in client.attachments(issue)] == ["request.png", "shown.png", "note.png"]


@on(Jira)
def test_the_host_of_the_files_gets_no_token(backend, client):
    issue, media = backend.seed("Any").id, StandIn()
    backend.site.attach(issue, "shot.png", b"pixels")
    media.handle = lambda request: backend.server.file(request.path[1:])
    backend.server.media_url = media.url
    try:
        content = b"".join(client.attachments(issue)[0].read())
    finally:
        media.close()

    assert (content, media.requests[0].headers["Authorization"]) == (b"pixels", None)


@on(JiraDataCenter)
def test_data_center_has_user_names_and_wiki_markup(backend, connection):
    issue = backend.seed("Any", description="h2. Steps\n# Ask [~ada]").id
    backend.server.unindexed.add(issue)

    filed = call(connection, "create_issue", title="Next", body="**Soon**", assignee="ada")["issue"]
    call(connection, "comment", issueId=issue, body="[@Ada](accountid:ada), see `a.py`")

    (found,) = connection.fetch([issue]).issues
    assert (found.description, found.assignee_id) == ("## Steps\n\n1. Ask [@ada](accountid:ada)", "mel")
    assert (backend.site.get(filed["id"])["description"], filed["assigneeId"]) == ("*Soon*", "ada")
    assert backend.comments(issue) == ["[~ada], see {{a.py}}\n\n— via Lorenz"]
    assert call(connection, "list_comments", issueId=issue)["comments"][0]["author"] == "mel"


@on(JiraDataCenter, JiraMcp, JiraMcpStreaming)
def test_an_index_that_lags_does_not_take_back_a_move(backend, connection, monkeypatch):
    """The old status would pass for a person's send-back."""
    issue = backend.seed("Any")
    counters = {id(value): value for value in vars(backend.site).values() if isinstance(value, count)}  # No copies.
    monkeypatch.setattr(backend.site, "search", deepcopy(backend.site, counters).search)

    connection.call(*backend.status_call(issue.identifier, "In Review"), issue.id)

    assert [(found.state, found.assigned_to_worker) for found in connection.fetch([issue.id]).issues] == [
        ("In Review", True)
    ]


@on(JiraDataCenter)
def test_a_sign_in_page_is_not_taken_for_an_attached_page(backend, client):
    issue = backend.seed("Any").id
    backend.site.attach(issue, "report.html", b"<html>Mine", mime_type="text/html")
    backend.server.inject("sign_in_page", when=lambda request: "/secure/" in request.path)

    with pytest.raises(TrackerError, match="sign-in page"):
        b"".join(client.attachments(issue)[0].read())
