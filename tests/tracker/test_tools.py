import json
from contextlib import nullcontext

import jsonschema
import pytest

from lorenz.sdk import ToolError, TrackerError
from lorenz.workflow.errors import WorkflowError

AWKWARD = 'IssueMessage "no" to ünïcode, 100% {x} $y ) OR ('


def test_an_agent_reads_comments_on_and_moves_its_issue(backend, connection):
    issue = backend.seed("Mend the fence")

    connection.call(*backend.comment_call(issue.id, AWKWARD), issue.id)
    connection.call(*backend.status_call(issue.id, "in progress"), issue.id)
    assert backend.state(issue.id).lower() == "in progress"
    connection.call(*backend.status_call(issue.identifier, "Done"), issue.id)

    assert backend.state(issue.id) == "Done"
    assert sum(AWKWARD in text for text in backend.comments(issue.id)) == 1
    assert "Mend the fence" in json.dumps(connection.call(*backend.read_call(issue.id), issue.id))
    assert [found.state for found in connection.fetch([issue.id]).issues] == ["Done"]


def test_each_tool_takes_what_its_schema_says(backend, connection):
    issue = backend.seed("Any").id
    calls = [backend.read_call(issue), backend.comment_call(issue, "Hello"), *backend.other_calls(issue)]
    calls.append(backend.status_call(issue, "Done"))

    assert {name for name, _ in calls} == set(connection.tools())
    for name, arguments in calls:
        jsonschema.validate(arguments, connection.tool(name).input_schema)
        json.dumps(connection.call(name, arguments, issue))


def test_a_call_without_arguments_or_for_a_deleted_issue_is_refused(backend, connection):
    own, deleted = backend.seed("Own").id, backend.seed("Deleted").id
    backend.delete(deleted)
    bare = [(name, {}) for name, tool in connection.tools().items() if tool.input_schema.get("required")]

    for call in (*bare, backend.read_call(deleted), backend.status_call(deleted, "Done")):
        with pytest.raises((ToolError, TrackerError)):
            connection.call(*call, own)
    assert backend.state(own) == "Todo"


@pytest.mark.needs("remote")
def test_a_write_whose_reply_is_lost_is_not_repeated(backend, connection):
    issue = backend.seed("Any").id
    backend.server.inject("lost_reply", times=1, when=backend.is_write)

    with nullcontext() if backend.resends else pytest.raises((ToolError, TrackerError), match="outcome unknown"):
        connection.call(*backend.comment_call(issue, "just once"), issue)

    assert sum("just once" in text for text in backend.comments(issue)) == 1


@pytest.mark.needs("remote")
def test_a_write_that_the_rate_limit_refused_is_repeated(backend, connection):
    issue = backend.seed("Any").id
    backend.server.inject("rate_limit", times=2, when=backend.is_write)

    connection.call(*backend.comment_call(issue, "just once"), issue)

    assert sum("just once" in text for text in backend.comments(issue)) == 1


@pytest.mark.needs("remote", "creates")
def test_a_write_with_a_garbled_reply_never_looks_like_a_plain_failure(backend, connection):
    issue = backend.seed("Any").id
    creating = [call for call in backend.other_calls(issue) if call[0].endswith("create_issue")]

    for call in (backend.comment_call(issue, "Hello"), *creating):
        backend.server.inject("garbled_reply", times=1, when=backend.is_write)
        try:
            connection.call(*call, issue)
        except TrackerError as error:
            assert "outcome unknown" in str(error)
    assert sum("Hello" in text for text in backend.comments(issue)) == 1


def test_the_scope_issue_keeps_a_run_to_its_own_issue(backend):
    own, other = backend.seed("Own"), backend.seed("Other")
    connection = backend.connect(tools={backend.pack: {"scope": "issue"}})

    for name in other:
        for call in (backend.read_call(name), backend.comment_call(name, "Hello"), backend.status_call(name, "Done")):
            with pytest.raises(ToolError, match=f"only use its own issue, {own.identifier}"):
                connection.call(*call, own.id)
    connection.call(*backend.comment_call(own.id, "Hello"), own.id)
    connection.call(*backend.status_call(own.identifier, "Done"), own.id)

    assert (backend.state(own.id), backend.state(other.id), backend.comments(other.id)) == ("Done", "Todo", [])
    assert {name for name in connection.tools() if name.endswith(("_graphql", "_api", "_query"))} <= {"local_query"}


def test_a_scope_from_an_unset_variable_is_refused_and_not_taken_for_all(backend):
    with pytest.raises(WorkflowError, match=f"tools.{backend.pack}.scope must be all or issue"):
        backend.connect(tools={backend.pack: {"scope": "$UNSET"}})
