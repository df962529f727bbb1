import pytest

from lorenz.sdk import ToolError, TrackerError
from tests.support.trackers.discord.backend import DiscordBackend
from tests.support.trackers.gitea.backend import Gitea
from tests.support.trackers.github.backend import GitHub
from tests.support.trackers.gitlab.backend import GitLab
from tests.support.trackers.jira.backend import Jira
from tests.support.trackers.linear.backend import Linear
from tests.support.trackers.protocol import on
from tests.support.trackers.slack.backend import SlackBackend


def test_lorenz_moves_an_issue_and_a_repeat_changes_nothing(backend, connection):
    issue, other = backend.seed("Any").id, backend.seed("Other").id

    connection.move(issue, "in progress")
    assert backend.state(issue) == "In Progress"
    connection.move(issue, "done")
    comments = backend.comments(issue)
    backend.connect().move(issue, "Done")

    assert (backend.state(issue), backend.state(other), backend.comments(issue)) == ("Done", "Todo", comments)


def test_a_deleted_issue_is_not_moved(backend, connection):
    issue = backend.seed("Any").id
    backend.delete(issue)

    with pytest.raises((ToolError, TrackerError)):
        connection.move(issue, "Done")


@on(Linear, Jira, SlackBackend, DiscordBackend)
def test_a_move_to_an_unknown_state_names_the_known_ones(backend, connection):
    issue = backend.seed("Any").id

    with pytest.raises(ToolError, match=r"Shipped.*In Progress"):
        connection.move(issue, "Shipped")
    assert backend.state(issue) == "Todo"


def test_the_status_creating_and_raw_tools_are_declared_to_change_issues(backend, connection):
    endings = ("_update_status", "_create_issue", "_graphql", "_api")

    assert any(spec.changes_issues for spec in connection.specs())
    for spec in connection.specs():
        assert (spec.changes_issues, spec.pack) == (spec.name.endswith(endings), backend.pack), spec.name


@pytest.mark.parametrize("is_own", [True, False])
def test_each_spelling_is_described_as_the_issue_that_it_moves_or_is_refused(backend, connection, is_own):
    issue, other = backend.seed("Any"), backend.seed("Other")
    caller, number = issue.id if is_own else other.id, issue.identifier.rpartition("-")[2]
    url = connection.fetch([issue.id]).issues[0].url or ""
    described = []

    for name in (*issue, issue.identifier.lower(), issue.id.upper(), f" {issue.id} ", number, f"#{number}", url):
        call = *backend.status_call(name, " done"), caller
        try:
            move = connection.describe_call(*call)
        except (ToolError, TrackerError):
            with pytest.raises((ToolError, TrackerError)):
                connection.call(*call)
            continue
        assert (move.moved, move.state.lower(), backend.state(issue.id)) == (issue.id, "done", "Todo"), name
        described.append(name)

    assert {issue.id, issue.identifier} <= set(described)


@on(Linear, GitHub, GitLab, Gitea, SlackBackend, DiscordBackend)
def test_a_move_of_the_runs_own_issue_is_described_without_a_request(backend, connection):
    issue = backend.seed("Any")
    connection.fetch([issue.id])
    before = len(backend.server.requests)

    moves = [connection.describe_call(*backend.status_call(name, "Done"), issue.id) for name in issue]

    assert [move.moved for move in moves] == [issue.id, issue.id]
    assert len(backend.server.requests) == before


def test_under_the_scope_issue_a_move_is_described_as_the_tool_would_make_it(backend):
    own, other = backend.seed("Own"), backend.seed("Other")
    connection = backend.connect(tools={backend.pack: {"scope": "issue"}})
    name, arguments = backend.status_call(other.id, "Done")

    with pytest.raises(ToolError, match="only use its own issue"):
        connection.describe_call(name, arguments, own.id)
    if backend.remote:  # The board's tools always need the id.
        assert connection.describe_call(name, {"status": "Done"}, own.id).moved == own.id
