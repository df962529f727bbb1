"""What a credential may do, and sign-in as an App."""

import time

import pytest

from lorenz.sdk import ToolError, TrackerError
from lorenz.workflow.errors import WorkflowError
from lorenz.workflow.load import load_workflow
from tests.forges.github.test_access import key, pem
from tests.support.trackers.github.backend import APP_ID, REPO, GitHub
from tests.support.trackers.protocol import on
from tests.support.trackers.standin import Response

pytestmark = on(GitHub)


def as_app(backend, **options):
    backend.server.app_key, backend.server.tokens = key("installed").public_key(), {}
    return backend.connect(api_key=None, app_id=int(APP_ID), private_key=pem(), **options)


def faults(connection):
    return [(each.id, each.status, each.message) for each in connection.client().check() if each.status != "ok"]


def test_an_app_goes_on_after_its_token_has_expired_or_was_revoked(backend, monkeypatch):
    issue, connection, clock = backend.seed("Any").id, as_app(backend), time.time
    assert faults(connection) == []

    monkeypatch.setattr(time, "time", lambda: clock() + 2 * 3600)
    assert len(connection.fetch().issues) == 1 and len(backend.server.tokens) == 2
    for call in (backend.comment_call(issue, "Hello"), backend.raw_comment_call(issue, "Hello")):
        backend.server.tokens.clear()
        connection.call(*call, issue)
    assert len(backend.comments(issue)) == 2

    backend.server.fault_echo = lambda request: Response({"sent": request.headers["Authorization"]})
    backend.server.inject("echo")
    assert connection.call("github_api", {"path": f"/repos/{REPO}"}, issue)["body"] == {"sent": "Bearer [REDACTED]"}


def test_an_app_s_key_is_withheld_from_agents_even_while_its_tracker_is_not_in_use(backend):
    trackers = "{hub: {provider: github, repo: a/b, app_id: $ID, private_key: $PEM}, cards: {provider: local}}"
    environ = {"HOME": str(backend.folder), "ID": APP_ID, "PEM": pem()}
    for kind in ("cards", "hub"):
        source = f"---\ntracker: {{kind: {kind}}}\ntrackers: {trackers}\n---\n"
        workflow = load_workflow(backend.folder / "WORKFLOW.md", source=source, environ=environ)
        assert "PEM" in workflow.credential_env
    assert workflow.tracker.options["app_id"] == APP_ID and pem() in workflow.secrets


def test_an_app_needs_its_key_and_is_nobody_s_assignee(backend):
    with pytest.raises(WorkflowError, match=r"tracker\.private_key must be the text"):
        backend.connect(app_id=1)
    with pytest.raises(WorkflowError, match="can't be me"):
        as_app(backend, assignee="me")


def test_the_doctor_warns_of_a_pasted_token_that_lasts_an_hour(backend):
    backend.seed("Any")
    backend.server.tokens["ghs_pasted"] = time.time() + 3600

    ((name, status, message),) = faults(backend.connect(api_key="ghs_pasted"))

    assert (name, status) == ("credential", "warning") and "within an hour" in message


def test_the_doctor_and_each_refusal_name_the_permission_that_is_missing(backend, connection):
    issue = backend.seed("Any").id
    backend.server.lacks = {"pull_requests"}
    ((_, status, message),) = faults(connection)
    assert status == "warning" and "can't open pull requests" in message
    pull = {"method": "POST", "path": f"/repos/{REPO}/pulls", "body": {"head": "work", "base": "main"}}
    with pytest.raises(ToolError) as raised:
        connection.call("github_api", pull, issue)
    assert "pull_requests=write" in raised.value.details["fix"]

    backend.server.lacks = {"issues"}
    with pytest.raises(TrackerError, match=r"status 403.*needs these permissions: issues=write"):
        connection.call(*backend.comment_call(issue, "Hello"), issue)

    backend.server.lacks, backend.server.permissions["mel"] = set(), "read"
    ((_, status, message),) = faults(connection)
    assert status == "error" and "mel may not push" in message
