import pytest

from lorenz.model.messages import CallDescribed
from lorenz.remote.signature import is_signed
from lorenz.sdk import ToolError
from tests.support.trackers.github.backend import REPO, GitHub
from tests.support.trackers.protocol import on
from tests.support.trackers.standin import Response

pytestmark = on(GitHub)


def api(request, body=None, **more):
    """A call from the run of GH-1."""
    method, path = request.split(" ", 1)
    return "github_api", {"method": method, "path": f"/repos/{REPO}/{path}", "body": body, **more}, "1"


@pytest.fixture(params=[None, "all"])
def refusal(request, backend):
    connection = backend.connect(tools={"github": {"scope": request.param}})

    def refusal(*call, **more):
        with pytest.raises(ToolError) as raised:
            connection.call(*api(*call, **more))
        assert backend.server.requests == []
        return str(raised.value)

    return refusal


def test_nothing_merges_or_changes_code_checks_or_settings(refusal):
    for request in (
        *("PUT pulls/3/merge", "PUT pulls/3/merge-async", "POST merges", "POST merge-upstream"),
        *("PUT pulls/3/update-branch", "PUT contents/README.md", "DELETE contents/README.md"),
        *("POST git/refs", "PATCH git/refs/heads/main", "DELETE git/refs/heads/main", "POST git/commits"),
        *("POST git/tags", "POST releases", "POST branches/main/rename", "DELETE branches/main/protection"),
        *("POST rulesets", "PUT rulesets/1", "POST statuses/abc", "POST check-runs", "PATCH check-runs/1"),
        *("POST dispatches", "POST actions/workflows/1/dispatches", "POST actions/runs/1/approve", "POST deployments"),
        *("PUT actions/secrets/KEY", "POST hooks", "PUT pulls/3/reviews/1/dismissals", "PATCH labels/bug"),
        *("DELETE labels/agent", "PUT issues/1/labels", "DELETE issues/1/labels", "POST issues/1", "PATCH issues/01"),
        *("PUT pulls/3%2Fmerge", "PATCH pulls/3.json", "PUT pulls/3/reviews/1%2Fdismissals", "PATCH Issues/1"),
    ):
        assert "not among the writes" in refusal(request, {}), request


def test_a_review_cannot_approve(refusal):
    for request in ("POST pulls/3/reviews", "POST pulls/3/reviews/7/events"):
        for event in ("APPROVE", "approve", ["APPROVE"]):
            assert "for a person" in refusal(request, {"event": event})
        assert "Put its fields in 'body'" in refusal(f"{request}?event=APPROVE", {})
        assert "Put its fields in 'body'" in refusal(request, {}, params={"event": "APPROVE"})


def test_a_pull_request_cannot_be_pointed_at_another_branch(refusal):
    assert "a person chooses the branch" in refusal("PATCH pulls/3", {"base": "release"})


def test_every_comment_and_review_is_signed(backend, connection):
    backend.server.fault_accepted = lambda request: Response({}, 201)
    backend.server.inject("accepted")

    for request in (
        *("POST issues/3/comments", "PATCH issues/comments/4", "POST commits/abc/comments"),
        *("POST pulls/3/comments", "POST pulls/3/comments/4/replies", "PATCH pulls/comments/4"),
        *("POST pulls/3/reviews", "PUT pulls/3/reviews/7", "POST pulls/3/reviews/7/events"),
    ):
        connection.call(*api(request, {"body": "!land"}))
        sent = backend.server.requests[-1].json["body"]
        assert sent.startswith("!land") and is_signed(sent), request

    on_a_line = {"path": "a.py", "line": 1, "body": "!land"}
    connection.call(*api("POST pulls/3/reviews", {"event": "REQUEST_CHANGES", "comments": [on_a_line]}))
    review = backend.server.requests[-1].json
    assert is_signed(review["body"]) and is_signed(review["comments"][0]["body"])


def test_a_change_of_status_is_sent_to_the_status_tool(refusal):
    for call in (
        ("PATCH issues/1", {"state": "closed"}),
        ("PATCH issues/2", {"title": "New", "state_reason": "not_planned"}),
        ("PATCH issues/1", {"duplicate_issue_id": 5002}),
        ("POST issues/1/labels", {"labels": ["bug", " Status:Review"]}),
        ("POST issues/1/labels", [{"name": "status:Done"}]),
        ("DELETE issues/1/labels/STATUS%3AIn Progress",),
        ("DELETE issues/1/labels/Agent",),
    ):
        assert "github_update_status" in refusal(*call), call
    assert "single ones" in refusal("PATCH issues/1", {"labels": []})
    assert "a list of names" in refusal("POST issues/1/labels", {"labels": "status:Done"})
    assert "into a pull request" in refusal("POST pulls", {"issue": 1, "head": "a", "base": "main"})


def test_an_edit_names_its_issue_and_work_on_a_pull_request_names_none(backend, connection):
    backend.seed("Own"), backend.seed("Other")
    backend.server.add("Pull", pull_request=dict.fromkeys(("diff_url", "html_url", "patch_url", "url")))

    for call in (
        ("PATCH issues/2", {"body": "Do this instead"}),
        ("POST issues/2/labels", ["agent"]),
        ("DELETE issues/2/labels/agent",),
        ("POST issues/2/assignees", {"assignees": ["mel"]}),
        ("POST issues/2/dependencies/blocked_by", {"issue_id": 5001}),
    ):
        assert connection.describe_call(*api(*call)) == CallDescribed(edited=("2",)), call
    for call in (
        ("GET git/refs/heads/main",),
        ("POST issues/2/comments", {"body": "Hello"}),
        ("POST issues/2/reactions", {"content": "+1"}),
        ("POST issues/3/labels", {"labels": ["bug"]}),
        ("POST pulls", {"title": "Fix", "head": "a", "base": "main"}),
        ("PATCH pulls/3", {"state": "closed"}),
        ("POST pulls/3/reviews", {"event": "REQUEST_CHANGES", "body": "No"}),
        ("POST pulls/3/comments/4/replies", {"body": "Done"}),
        ("POST actions/runs/12345678901/rerun-failed-jobs",),
    ):
        assert connection.describe_call(*api(*call)) == CallDescribed(), call

    connection.call(*api("POST issues/1/labels", {"labels": ["bug"]}))
    assert backend.server.get(1)["labels"] == ["agent", "bug"]
