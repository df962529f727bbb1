import re
import time

import pytest

from lorenz.remote.signature import is_signed, unsigned
from lorenz.sdk import ToolError, TrackerError
from lorenz.tracker.linear import client as linear_client
from lorenz.tracker.linear import pack, provider
from lorenz.workflow.errors import WorkflowError
from lorenz.workflow.load import load_workflow
from tests.support import graphs
from tests.support.trackers.linear.backend import SCHEMA, Linear
from tests.support.trackers.protocol import on

pytestmark = on(Linear)


def titles(listing):
    return [issue.title for issue in listing.issues]


def graphql(connection, query, **variables):
    return connection.call("linear_graphql", {"query": query, "variables": variables}, "")


def test_an_issue_has_all_its_labels_and_blockers(backend, client):
    issue = backend.seed("Busy", priority=2, labels=[{"name": f"Label {n}"} for n in range(75)])
    for n in range(65):
        backend.block(issue.id, backend.seed("Other", "Duplicate").id, "blocks" if n % 2 == 0 else "related")

    (found,) = client.candidates().issues

    assert (found.priority, found.branch_name, len(found.labels), found.labels[-1]) == (2, "eng-1", 75, "label 74")
    assert [blocker.state_type for blocker in found.blockers] == ["canceled"] * 33
    backend.server.inject("server_error", when=lambda request: b"LorenzIssueInverseRelations" in request.body)
    with pytest.raises(TrackerError, match="status 500"):
        client.candidates()


def test_duplicate_and_archived_issues_are_not_gone(backend, client):
    ids = [backend.seed("Twin", "Duplicate").id, backend.seed("Old", archivedAt="2026-01-01T00:00:00.000Z").id]

    found = client.by_ids(ids).issues

    assert [(issue.state_type, issue.assigned_to_worker, issue.archived) for issue in found] == [
        ("canceled", True, False),
        ("unstarted", False, True),
    ]
    assert client.candidates().issues == ()


def test_me_is_looked_up_once(backend):
    backend.seed("Mine", assignee=backend.server.me), backend.seed("Theirs", assignee={"id": "x"}), backend.seed("Free")
    client = backend.connect(assignee="Me", active_states=["todo"]).client()

    for _ in range(2):
        assert [issue.assigned_to_worker for issue in client.candidates().issues] == [True, False, False]
    assert sum(b"LorenzViewer" in request.body for request in backend.server.requests) == 1


def test_projects_are_chosen_by_slug_url_or_label(backend, monkeypatch):
    labelled = backend.connect(project_slugs=[], project_labels=["agents"]).client()
    with pytest.raises(TrackerError, match="no linear projects found for labels: agents"):
        labelled.candidates()
    backend.seed("Unlabelled"), backend.seed("First", project=backend.server.add_project("aaa111", "agents"))
    pasted = backend.connect(project_slugs=["https://linear.app/acme/project/web-site-aaa111/overview"]).client()
    assert titles(labelled.candidates()) == titles(pasted.candidates()) == ["First"]

    backend.seed("Second", project=backend.server.add_project("bbb222", "agents"))

    assert titles(labelled.candidates()) == ["First"]
    monkeypatch.setattr(linear_client, "PROJECT_REFRESH_SECONDS", 0)
    assert titles(labelled.candidates()) == ["First", "Second"]


def test_a_wrong_slug_or_lost_access_is_an_error_and_not_no_issues(backend, client):
    issue = backend.seed("Running").id
    assert titles(backend.connect(project_slugs=["web-site-0a1b2c3d4e5f", "retired"]).fetch()) == ["Running"]
    with pytest.raises(TrackerError, match="no Linear project has the slug typo"):
        backend.connect(project_slugs=["typo"]).fetch()

    backend.server.issues.clear(), backend.server.projects.clear()  # As Linear looks to a key that has left the team.

    for read in (client.candidates, lambda: client.by_ids([issue])):
        with pytest.raises(TrackerError, match="this key can't see it"):
            read()


def test_a_write_that_fails_inside_linear_may_have_taken_effect(backend, connection):
    issue = backend.seed("Any").id
    backend.server.inject("partial_data", when=backend.is_write)

    with pytest.raises(TrackerError, match=r"outcome unknown: .*Internal server error"):
        connection.call(*backend.comment_call(issue, "Hello"), issue)


def test_wrong_options_are_named(backend):
    for options, message in [
        ({"api_key": None}, "tracker.api_key is required"),
        ({"project_slugs": []}, "tracker.project_slug, tracker.project_slugs, or tracker.project_labels is required"),
        ({"project_labels": ["a"]}, "and tracker.project_labels are mutually exclusive"),
        ({"project_slugs": "a"}, "tracker.projectSlugs must be a list of strings"),
        ({"endpoint": "localhost/graphql"}, "tracker.endpoint must be a URL"),
    ]:
        with pytest.raises(WorkflowError, match=message):
            backend.connect(**options)
    for options, message in [({"project_slugs": ["typo"]}, "slug typo"), ({"assignee": "a@b.test"}, "matches nobody")]:
        finding = backend.connect(**options).client().check()[-1]
        assert (finding.id, finding.status) == ("scope", "error") and message in finding.message


def test_the_starter_the_old_form_and_the_skill_are_valid(backend):
    def load(text):
        environ = {"LINEAR_API_KEY": "key", "SLUG": "abc123", "HOME": str(backend.folder)}
        return load_workflow(backend.folder / "WORKFLOW.md", source=f"---\n{text}\n---\n", environ=environ)

    starter = load("tracker:\n  kind: linear\n" + re.sub("(?m)^", "  ", provider.starter.settings))
    assert starter.skills == (str(pack.skills[0]),)
    assert load("tracker: {kind: linear, project_slug: $SLUG}").tracker.options == {"project_slug": "abc123"}
    examples = re.findall(r"```graphql\n(.*?)```", (pack.skills[0] / "SKILL.md").read_text(), re.S)
    assert examples and all(graphs.parse(SCHEMA, text) for text in examples)


def test_polls_leave_the_last_of_a_quota_to_agents(backend, connection, timing, monkeypatch):
    monkeypatch.setattr(timing, "poll_patience", 5)
    issue = backend.seed("Any").id
    quota = {"Limit": 3_000_000, "Remaining": 500_000, "Reset": int(time.time() + 1800) * 1000}
    backend.server.headers = {f"X-RateLimit-Complexity-{part}": str(value) for part, value in quota.items()}
    connection.fetch()

    with pytest.raises(TrackerError, match=r"linear api rate limit; the next request can go in [123]\d s"):
        connection.fetch()
    connection.call(*backend.status_call(issue, "Done"), issue)

    assert backend.state(issue) == "Done"


def test_only_members_steer(backend, client):
    issue = backend.seed("Any").id
    started = client.candidates().issues[0].issue_event_cursor
    backend.server.add_comment(issue, "From an integration", user=None, botActor={"name": "CI"})
    backend.server.add_comment(issue, "From an app", user={"name": "App", "app": True})
    backend.server.add_comment(issue, "From a customer", user=None, externalUser={"name": "Visitor"})
    client.comment(issue, "Parked")
    reply = backend.person_comments(issue, f"{backend.comments(issue)[-1]}\n\nWhy?")

    assert [comment.text for comment in client.new_comments(issue, started).comments] == [reply["body"]]


def test_comments_through_raw_graphql_are_signed_however_they_are_written(backend, connection):
    issue, text = backend.seed("Any").identifier, 'Say "hi" (body: $x)\n\n- ünï # 1'
    create = 'c: commentCreate(input: {issueId: "%s", body: %s}) { comment { id } }'
    graphql(connection, "mutation {" + create % (issue, r'"Say \"hi\" (body: $x)\n\n- ünï # 1"') + "}")
    block = '"""\n    Say "hi" (body: $x)\n\n    - ünï # 1\n  """'
    graphql(connection, "# a (note\nmutation commentCreate {" + create % (issue, block) + "}")
    made = graphql(connection, "mutation M($b: String) {" + create % (issue, "$b") + "}", b="Draft")
    update = "mutation ($id: String!, $b: String) { commentUpdate(id: $id, input: {body: $b}) { success } }"
    graphql(connection, update, id=made["data"]["c"]["comment"]["id"], b=text)

    assert [(unsigned(body), is_signed(body)) for body in backend.comments(issue)] == [(text, True)] * 3
    with pytest.raises(ToolError, match="needs Markdown"):
        graphql(connection, 'mutation { commentCreate(input: {bodyData: "{}"}) { success } }')


def test_raw_graphql_reports_each_failure(backend, connection, timing):
    def failure(fault, query="{ viewer { id } }"):
        backend.server.inject(fault)
        backend.server.requests.clear()
        with pytest.raises(ToolError) as raised:
            graphql(connection, query)
        return str(raised.value), raised.value.payload or raised.value.details, len(backend.server.requests)

    message, details, sent = failure("html_page")
    assert (message, details["status"], sent) == ("Linear GraphQL request failed with HTTP 502.", 502, 5)
    _, details, sent = failure("html_page", 'mutation { issueDelete(id: "ENG-1") { success } }')
    assert details["reason"].startswith("outcome unknown") and sent == 1
    assert failure("sign_in_page")[0].startswith("linear_invalid_json: ")
    assert "RATELIMITED" in failure("rate_limit")[1]["body"]
    assert failure("partial_data")[1]["errors"] == [{"message": "Internal server error"}]
    timing.timeout = 0.02
    assert "linear api timeout after 20ms" in failure("timeout")[1]["reason"]


def test_an_unknown_status_lists_the_teams_states(backend, connection):
    issue = backend.seed("Any").id
    with pytest.raises(ToolError, match=r'no state "Shipped"\. Use one of: Backlog, Todo'):
        connection.call(*backend.status_call(issue, "Shipped"), issue)


def test_beside_another_tracker_the_pack_uses_only_its_own_key(backend):
    def connect(**options):
        tools = {"linear": {"endpoint": backend.config()["endpoint"], **options}}
        tracker = {"kind": "local", "path": str(backend.folder), "api_key": "another-service's"}
        backend.workflow = lambda: {"tracker": tracker, "tools": tools}
        return backend.connect()

    with pytest.raises(ToolError, match="Lorenz is missing Linear auth"):
        graphql(connect(), "{ viewer { name } }")
    assert graphql(connect(api_key=backend.secret), "{ viewer { name } }")["data"]["viewer"]["name"] == "Test account"


def test_an_operation_with_a_limit_of_its_own_waits_alone(backend, connection):
    issue = backend.seed("Any").id
    backend.server.inject("operation_limit", when=lambda request: b"commentCreate" in request.body)

    with pytest.raises(TrackerError, match=r"rate limit of commentCreate.* (59\d|600) s\. Other requests go on"):
        connection.call(*backend.comment_call(issue, "Hello"), issue)
    with pytest.raises(ToolError) as raised:
        connection.call(*backend.raw_comment_call(issue, "Hello"), issue)

    assert "rate limit of commentCreate" in raised.value.details["reason"] and len(backend.server.requests) == 1
    connection.call(*backend.status_call(issue, "In Progress"), issue)
    assert titles(connection.fetch()) == ["Any"]


def test_the_account_s_quota_is_spent_by_every_operation(backend, connection, timing, monkeypatch):
    monkeypatch.setattr(timing, "poll_patience", 5)
    issue = backend.seed("Any").id
    quota = {"Limit": 5000, "Remaining": 500, "Reset": int(time.time() + 1800) * 1000}
    backend.server.headers = {f"X-RateLimit-Requests-{part}": str(value) for part, value in quota.items()}
    connection.call(*backend.comment_call(issue, "Hello"), issue)

    with pytest.raises(TrackerError, match="linear api rate limit; the next"):
        connection.fetch()


def test_attachments_that_linear_stores_are_files_and_the_rest_are_links(backend, client):
    store = backend.server.store
    links = [{"title": "A pull request", "url": f"https://git.example/pull/{n}"} for n in range(60)]
    attached = [*links, {"title": "spec.pdf", "url": store(b"Spec")}]
    issue = backend.seed("Any", description=f"[my\\_notes.txt](<{store(b'Notes')}>)", attachments=attached).id

    files = client.attachments(issue)

    assert [(file.name, b"".join(file.read())) for file in files] == [("my_notes.txt", b"Notes"), ("spec.pdf", b"Spec")]
    assert "signature" not in client.by_ids([issue]).issues[0].description
