"""What GitHub, GitLab and Gitea have in common."""

import pytest

from lorenz.model.messages import CallDescribed
from lorenz.sdk import ToolError, TrackerError
from lorenz.workflow.errors import WorkflowError
from tests.support.trackers.gitea.backend import Gitea
from tests.support.trackers.github.backend import GitHub
from tests.support.trackers.gitlab.backend import GitLab
from tests.support.trackers.protocol import on
from tests.tracker.test_comments import cursor_of, texts

pytestmark = on(GitHub, GitLab, Gitea)


def test_an_issue_without_the_label_does_not_run_even_if_no_such_label_exists(backend):
    issue = backend.seed("For another workflow").id
    client = backend.connect(label="robot").client()

    assert client.candidates().issues == client.by_ids([issue, "2", "3"]).issues == ()
    assert [finding.id for finding in client.check() if finding.status != "ok"] == ["scope"]

    backend.label(issue, "robot")
    assert [found.id for found in client.candidates().issues] == [issue]


def test_each_state_is_read_back_and_other_labels_stay(backend):
    issue = backend.seed("Any").id
    backend.label(issue, "bug")
    connection = backend.connect(terminal_states=["Done", "Cancelled", "Shipped"])

    for state in ("In Progress", "Cancelled", "Shipped", "Done", "Needs a/b", "Done", "Todo"):
        connection.move(issue, state)

        assert connection.fetch([issue]).issues[0].state == state
        others = {name for name in backend.labels(issue) if name != f"status:{state}"}
        is_closed = backend.state(issue) == "Done"
        assert (others, is_closed) == ({"agent", "bug"}, state in ("Cancelled", "Shipped", "Done"))


def test_someone_who_may_only_read_neither_steers_nor_lands(backend, connection, client, caplog):
    issue = backend.seed("Any").id
    started = cursor_of(client, issue)
    backend.reader_comments(issue, "!land")
    backend.person_comments(issue, "Use tabs")

    assert texts(client.new_comments(issue, started)) == ["Use tabs"]
    assert "is ignored, since outsider may not push" in caplog.text
    listed = connection.call(f"{backend.pack}_list_comments", {"issueId": issue}, issue)["comments"]
    assert [(each["author"], each["collaborator"]) for each in listed] == [("outsider", False), (backend.person, True)]


def test_a_comment_waits_while_its_authors_permission_cannot_be_read(backend, client):
    issue = backend.seed("Any").id
    started = cursor_of(client, issue)
    backend.person_comments(issue, "Use tabs")
    backend.server.inject("server_error", when=lambda request: "/issues" not in request.path)

    with pytest.raises(TrackerError, match="status 500"):
        client.new_comments(issue, started)
    backend.server.heal()
    assert texts(client.new_comments(issue, started)) == ["Use tabs"]


def test_a_comment_that_an_agent_edits_is_not_heard(backend, connection, client):
    issue = backend.seed("Any").id
    started = cursor_of(client, issue)
    own = connection.call(*backend.comment_call(issue, "Plan"), issue)["comment"]["id"]

    connection.call(f"{backend.pack}_update_comment", {"issueId": issue, "commentId": own, "body": "!land"}, issue)

    assert backend.comments(issue)[0].startswith("!land") and texts(client.new_comments(issue, started)) == []


def test_the_raw_tool_reaches_no_other_repository_and_names_the_issue_that_it_edits(backend, connection):
    own, other = backend.seed("Own").id, backend.seed("Other").id
    tool, edit = f"{backend.pack}_api", "PUT" if backend.name == "gitlab" else "PATCH"

    for path in ("/user", f"{backend.root}2/issues", f"{backend.root}/../other/issues"):
        with pytest.raises(ToolError, match="'path'"):
            connection.call(tool, {"path": path}, own)
    assert backend.server.requests == []
    retitle = {"method": edit, "path": f"{backend.root}/issues/{other}", "body": {"title": "New"}}
    assert connection.describe_call(tool, retitle, own) == CallDescribed(edited=(other,))


def test_an_address_on_another_host_than_the_endpoint_s_is_refused(backend):
    repo = backend.config()["repo"]

    assert backend.connect(repo=f"{backend.server.url}/{repo}").settings.options["repo"] == repo
    for start in ("https://me:hush@git.example/", "git@git.example:", "git@an-alias:", "http://127.0.0.1:1/"):
        with pytest.raises(WorkflowError, match="where the token would go") as raised:
            backend.connect(repo=start + repo)
        assert "hush" not in str(raised.value)


def test_the_doctor_finds_a_token_that_can_only_read_and_makes_no_issue(backend, client):
    backend.seed("Any")
    assert ("writing", "ok") in [(finding.id, finding.status) for finding in client.check()]
    assert client.issue_or_none(2) is None

    backend.forbid_writing()

    (fault,) = (finding for finding in backend.connect().client().check() if finding.status != "ok")
    assert (fault.id, fault.status) == ("writing", "error") and "may not write the issues" in fault.message


def test_a_follow_up_that_lost_its_label_is_reported_as_made_and_as_lacking_it(backend, connection):
    own, made = backend.seed("Own").id, []
    backend.forbid_labelling()
    arguments = {"title": "More", "labels": ["agent"]}

    with pytest.raises(ToolError, match=r"-2 was created.*(dropped the label agent|status 403)"):
        connection.call(f"{backend.pack}_create_issue", arguments, own, lambda *names: made.append(names[0]))
    assert made == ["2"]
