import time
from email.message import Message

import pytest

from lorenz.remote import github as api
from lorenz.sdk import Listing, ToolError, TrackerError
from lorenz.tracker.repository.confinement import confine
from lorenz.workflow.errors import WorkflowError
from tests.support.trackers import openapi
from tests.support.trackers.github.backend import REPO, GitHub, user
from tests.support.trackers.protocol import on
from tests.support.trackers.standin import Request, Response

pytestmark = on(GitHub)
STATES = {"active_states": ["Todo", "In Progress"], "terminal_states": ["Done", "Cancelled", "Shipped"]}


def call(connection, tool, **arguments):
    return connection.call(f"github_{tool}", arguments, "1")


def test_the_state_comes_from_labels_and_from_how_an_issue_was_closed(backend):
    cases = [
        ([], "open", None, "Todo"),
        (["Status: in progress"], "open", None, "In Progress"),
        (["status:Todo", "status:In Progress"], "open", None, "In Progress"),
        (["status:Review", "status:In Progress"], "open", None, "Review"),
        (["status:In Progress"], "closed", "completed", "Done"),
        (["status:Shipped"], "closed", "completed", "Shipped"),
        ([], "closed", "not_planned", "Cancelled"),
        ([], "closed", "duplicate", "Cancelled"),
    ]
    for labels, state, reason, _ in cases:
        backend.server.add("Any", labels=["Agent", *labels], state=state, state_reason=reason)

    found = backend.connect(**STATES).fetch([f"GH-{n}" for n in range(1, 9)]).issues

    assert [issue.state for issue in found] == [case[-1] for case in cases]
    assert backend.connect(terminal_states=["Over"]).fetch(["7"]).issues[0].state == "Over"


def test_a_move_closes_and_reopens_and_leaves_other_labels_alone(backend):
    issue, connection = backend.server.add("Any", labels=["agent", "status:a/b c", "bug"]), backend.connect(**STATES)

    for status, labels, state, reason in (
        ("in progress", ["status:In Progress"], "open", None),
        ("Cancelled", [], "closed", "not_planned"),
        ("Shipped", ["status:Shipped"], "closed", "not_planned"),
        ("Done", ["status:Done"], "closed", "not_planned"),
        ("Review", ["status:Review"], "open", "reopened"),
        ("Done", [], "closed", "completed"),
    ):
        assert call(connection, "update_status", issueId=1, status=status)["issue"]["state"].lower() == status.lower()
        assert (issue["labels"], issue["state"], issue["state_reason"]) == (["agent", "bug", *labels], state, reason)


def test_pull_requests_and_unlabelled_or_transferred_issues_do_not_count(backend, connection):
    links = dict.fromkeys(("diff_url", "html_url", "patch_url", "url"))
    backend.server.add("Pull", pull_request=links), backend.server.add("Unlabelled", labels=[])
    backend.server.gone[3] = 301

    assert connection.fetch() == connection.fetch(["1", "2", "3"]) == Listing()
    with pytest.raises(TrackerError, match="GH-1 is a pull request"):
        call(connection, "update_status", issueId="1", status="Done")


@pytest.mark.parametrize("assignee", ["me", "@MEL"])
def test_any_of_the_assignees_may_be_ours(backend, assignee):
    for assignees in (["ada", "mel"], ["ada"], []):
        backend.server.add("Any", assignees=assignees)

    found = backend.connect(assignee=assignee).fetch().issues

    assert [(i.assignee_id, i.assigned_to_worker) for i in found] == [("mel", True), ("ada", False), (None, False)]


def test_a_quiet_poll_spends_no_quota_and_misses_no_new_page(backend, client):
    running = [backend.seed(f"Task {n}").id for n in range(200)][:50]
    for number in running[1:]:
        backend.block(number, by="1")

    def poll():
        client.by_ids(running), client.by_ids(["7"])
        return len(client.candidates().issues)

    poll()
    backend.server.spent = 0
    backend.server.requests.clear()
    assert (poll(), backend.server.spent, len(backend.server.requests)) == (200, 0, 7)
    backend.seed("On a page of its own")
    assert poll() == 201


def test_a_dependency_blocks_until_closed_even_elsewhere_or_out_of_sight(backend, client):
    add = backend.server.add
    blockers = [
        add("A", labels=["status:Done"]),
        add("B", labels=[], repo="acme/tools"),
        add("C", labels=[], private=1),
    ]
    add("Blocked", blockers=blockers)

    assert [(b.identifier, b.state) for b in client.candidates().issues[0].blockers] == [
        ("GH-1", "Open"),
        ("acme/tools#2", "Todo"),
        ("an issue that this token can't see", "Open"),
    ]


def test_a_malformed_blocker_holds_back_its_own_issue_alone(backend, client):
    backend.server.add("Blocked", blockers=[backend.server.add("Odd", labels=[], spoilt=True)])
    backend.seed("Free")

    listing = client.candidates()

    assert [issue.title for issue in listing.issues] == ["Free"] and "GH-1" in listing.unreadable["2"]


def test_a_run_kept_to_its_issue_edits_no_comment_elsewhere(backend):
    backend.seed("Own")
    comment = backend.person_comments(backend.seed("Other").id, "Mine")

    with pytest.raises(ToolError, match="one of the issue's comments"):
        call(backend.connect(tools={"github": {"scope": "issue"}}), "update_comment", commentId=comment["id"], body="x")
    assert comment["body"] == "Mine"


def test_the_raw_tool_does_not_pass_on_an_echoed_token(backend, connection):
    backend.server.fault_echo = lambda request: Response({"sent": request.headers["Authorization"]}, 400)
    backend.server.inject("echo")

    with pytest.raises(ToolError) as raised:
        call(connection, "api", path=f"/repos/{REPO}")
    assert "Bearer" in str(raised.value.details) and backend.secret not in str(raised.value.details)


def test_only_those_who_may_push_steer_whatever_their_association(backend, connection, client):
    issue = backend.seed("Any").id
    backend.person_comments(issue, "Long ago")
    backend.server.now = "2026-03-02T12:00:00Z"
    doomed = backend.person_comments(issue, "Soon deleted")
    cursor = client.by_ids([issue]).issues[0].issue_event_cursor
    backend.server.get(issue)["comments"].remove(doomed)
    backend.server.now = "2026-03-03T12:00:00Z"
    for login, association, permission in (
        ("writer", "COLLABORATOR", "write"),
        ("stranger", "NONE", "none"),
        ("reader", "COLLABORATOR", "read"),
        ("colleague", "MEMBER", "read"),
        ("private-member", "CONTRIBUTOR", "admin"),
    ):
        backend.server.permissions[login] = permission
        backend.server.comment(issue, login, association, user(login))
    backend.server.comment(issue, "Coverage fell", "MEMBER", user("ci[bot]", "Bot"))
    own = call(connection, "comment", issueId=issue, body="Plan")["comment"]["id"]
    call(connection, "api", method="patch", path=f"/repos/{REPO}/issues/%63omments/{own}/", body={"body": "Edited"})

    assert [comment.text for comment in client.new_comments(issue, cursor).comments] == ["writer", "private-member"]
    listed = call(connection, "list_comments", issueId=issue)["comments"]
    assert [(c["body"], c["collaborator"]) for c in (listed[2], listed[-1])] == [("stranger", False), ("Edited", True)]


def test_the_raw_tool_stays_in_the_repository(backend, connection):
    here = f"/repos/{REPO}"
    outside = [
        *("/user", "/graphql", "/repos/acme", f"{here}-private/issues", f"{here}.wiki", "/repositories/1/issues"),
        *(f"{backend.server.url}{here}/issues", f"/{here}/issues", "/repos/acme%2Fwidgets/x", f"{here}%2F..%2Fother"),
        *(f"{here}/{climb}/other/issues" for climb in ("..", "%2e%2E", "%252e%252e", "..;", "a%2F..%2F..", "..\\")),
        *(f"{here}//issues", f"{here}/issues#x", f"{here}/issues\r\nHost: x", f"{here}/%00", f"{here}/{'a' * 5000}"),
    ]
    for path in outside:
        with pytest.raises(ToolError, match="'path'"):
            call(connection, "api", path=path)
    for method, path in (("DELETE", here), ("POST", f"{here}/Transfer"), ("PUT", f"{here}/collaborators%2Fada")):
        with pytest.raises(ToolError, match="not among the writes"):
            call(connection, "api", method=method, path=path)

    assert backend.server.requests == []
    assert confine(f"repos/{REPO}", "/repos/ACME/Widgets/labels/a%2Fb c?x=1")[0] == f"repos/{REPO}/labels/a%2Fb%20c?x=1"


def test_the_raw_tool_reports_statuses_and_follows_no_redirect(backend, connection):
    backend.seed("One"), backend.seed("Two")
    backend.server.gone[3] = 301

    page = call(connection, "api", path=f"/repos/{REPO}/issues?state=all", params={"per_page": 1})
    assert (page["status"], page["body"][0]["title"], page["hasNextPage"]) == (200, "One", True)
    with pytest.raises(ToolError, match="github api status 301") as raised:
        call(connection, "api", path=f"/repos/{REPO}/issues/3")
    assert raised.value.details["location"].endswith("/repositories/2")
    assert len(backend.server.requests) == 2


def test_a_spent_quota_is_waited_out_without_asking_again(backend, client):
    backend.server.inject("spent_quota")

    for _ in range(2):
        with pytest.raises(TrackerError, match=r"rate limit.* 1[78]\d\d s"):
            client.candidates()
    assert len(backend.server.requests) == 1


def test_writes_keep_their_distance(backend, monkeypatch):
    issue, started = backend.seed("Any").id, time.monotonic()
    with monkeypatch.context() as patch:
        patch.setattr(api, "WRITE_GAP_SECONDS", 0.2)
        client = backend.connect().client()
    for _ in range(3):
        client.comment(issue, "Hello")

    assert time.monotonic() - started >= 0.4


def test_check_names_a_misspelt_state_an_unused_label_and_a_wrong_repository(backend):
    backend.seed("Any", "in-progress")

    def faults(**options):
        return [(f.id, f.message) for f in backend.connect(**options).client().check() if f.status != "ok"]

    assert faults() == [("states", 'the workflow has "In Progress", but issues are labelled status:in-progress')]
    assert faults(label="bot") == [("scope", f"no issue of {REPO} has the label bot yet")]
    ((name, message),) = faults(repo="acme/gadgets")
    assert name == "scope" and "Check tracker.repo" in message


def test_the_repository_may_be_pasted_as_an_address(backend):
    for typed in (f"https://github.com/{REPO}/", f"git@github.com:{REPO}.git"):
        assert backend.connect(repo=typed, endpoint=None).settings.options["repo"] == REPO  # It makes no request.
    for site, endpoint in (("ghe.example", "ghe.example/api/v3"), ("acme.ghe.com", "api.acme.ghe.com")):
        backend.connect(repo=f"https://{site}/{REPO}", endpoint=f"https://{endpoint}")
        with pytest.raises(WorkflowError, match=f"Set tracker.endpoint to https://{endpoint}"):
            backend.connect(repo=f"https://{site}/{REPO}", endpoint=None)
    for typed in ("widgets", "acme/..", "acme/...git", "acme/widgets/issues", "acme/widgets?x"):
        with pytest.raises(WorkflowError, match=r"tracker\.repo must be owner/name"):
            backend.connect(repo=typed)


def test_the_stand_in_notices_what_breaks_the_specification(backend, api_specs):
    spec, headers = openapi.load("github.openapi.json"), Message()
    headers["Content-Type"] = "application/json"
    path = f"/repos/{REPO}/issues"
    for method, query, body in (("GET", {"state": "any"}, b""), ("GET", {"label": "a"}, b""), ("POST", {}, b"{}")):
        with pytest.raises((AssertionError, KeyError)):
            spec.check_request(Request(method, path, query, headers, body))
    operation = spec.check_request(Request("GET", path, {}, headers, b""))
    with pytest.raises(AssertionError, match="required"):
        spec.check_response(operation, Response([{"number": 1}]))
