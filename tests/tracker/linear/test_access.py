"""Sign-in as an OAuth application, and the issues that are delegated to it."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from lorenz.sdk import ToolError, TrackerError
from lorenz.workflow.errors import WorkflowError
from lorenz.workflow.load import load_workflow
from tests.support.trackers.linear.backend import Linear
from tests.support.trackers.protocol import on
from tests.support.trackers.standin import Response
from tests.tracker.test_parts import make_part

pytestmark = on(Linear)


def as_app(backend, **options):
    """The workflow keeps its `api_key`, as LINEAR_API_KEY may still be set."""
    return backend.connect(
        **{"client_id": backend.server.client_id, "client_secret": backend.server.client_secret} | options
    )


def test_an_app_runs_what_is_delegated_to_it_and_so_do_the_parts(backend):
    person, app = backend.server.me, backend.server.app
    delegated = backend.seed("Delegated", assignee=person, delegate=app).id
    backend.seed("The person's own", assignee=person), backend.seed("Another app's", delegate={"id": "other"})
    client = as_app(backend, assignee="me").client()

    make_part(client, delegated)

    assert [issue.assigned_to_worker for issue in client.candidates().issues] == [True, False, False, True]
    assert {finding.status for finding in client.check()} == {"ok"}


def test_a_part_is_not_delegated_to_another_app_which_would_work_on_it_too(backend):
    parent = backend.seed("Once given to another agent", assignee=backend.server.me, delegate={"id": "other"}).id

    part = make_part(backend.connect(assignee="me").client(), parent)

    assert not backend.server.issue(part.id)["delegate"]


def test_polls_and_tools_share_one_token_which_is_renewed_before_it_ends(backend, monkeypatch):
    issue, connection, clock = backend.seed("Any").id, as_app(backend), time.time

    def tokens_after(days):
        monkeypatch.setattr(time, "time", lambda: clock() + days * 86400)
        connection.fetch(), connection.call(*backend.read_call(issue), issue), connection.client().attachments(issue)
        return len(backend.server.issued)

    assert [tokens_after(days) for days in (0, 29, 29.999)] == [1, 1, 2]


@pytest.mark.parametrize("status", [400, 401])
def test_a_revoked_token_is_replaced_once_and_each_write_happens_once(backend, status):
    issue, connection = backend.seed("Any").id, as_app(backend)
    connection.fetch()
    backend.server.refusal_status, backend.server.token = status, None
    calls = [backend.comment_call(issue, "Hello"), backend.raw_comment_call(issue, "Hello")] * 3

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda call: connection.call(*call, issue), calls))

    assert (len(backend.comments(issue)), len(backend.server.issued)) == (6, 2)


def test_no_error_or_result_shows_a_token_or_the_secret(backend):
    connection, server = as_app(backend), backend.server
    for _ in range(2):
        server.token = None
        connection.fetch(), connection.call("linear_graphql", {"query": "{ viewer { id } }"}, "")
    server.fault_echo = lambda request: Response({"errors": [{"message": " ".join(server.issued)}]})
    server.inject("echo")
    with pytest.raises(TrackerError) as poll:
        connection.fetch()
    with pytest.raises(ToolError) as tool:
        connection.call("linear_graphql", {"query": "{ viewer { id } }"}, "")
    server.fault_echo = lambda request: Response({"error": request.body.decode()}, 400)
    (finding,) = as_app(backend, client_id="another").client().check()

    for shown in (str(poll.value), str(tool.value.payload), finding.message):
        assert "[REDACTED]" in shown and not any(secret in shown for secret in (*server.issued, server.client_secret))


def test_the_doctor_names_what_is_wrong_with_a_credential(backend):
    def credential(connection):
        finding = connection.client().check()[0]
        return f"{finding.status}: {finding.message}"

    assert "Invalid secret. Check tracker.client_id" in credential(as_app(backend, client_secret="mistyped"))
    assert "Add app:assignable" in credential(as_app(backend, scopes=["read", "write"], assignee="me"))
    pasted = credential(backend.connect(api_key=f"Bearer {backend.server.token}"))
    assert pasted.startswith("warning") and "will expire" in pasted


def test_the_secret_is_withheld_from_agents_and_an_unset_one_does_not_fall_back_on_a_person_s_key(backend):
    def load(**environ):
        source = "---\ntracker: {kind: linear, project_slugs: [a], client_id: $ID, client_secret: $APP}\n---\n"
        return load_workflow(backend.folder / "WORKFLOW.md", source=source, environ={"HOME": "/nowhere"} | environ)

    workflow = load(ID="an-id", APP="hush-0123456789")
    assert "hush-0123456789" in workflow.secrets and "APP" in workflow.credential_env
    with pytest.raises(WorkflowError, match=r"(?s)client_id is required.*client_secret is required"):
        load(LINEAR_API_KEY="a-person's")
