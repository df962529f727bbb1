"""What an agent's tools can reach, through a whole daemon."""

import json

import pytest

from tests.e2e.trackers.test_daemon import step
from tests.support.rig import until
from tests.support.trackers.discord.backend import DiscordBackend
from tests.support.trackers.github.backend import GitHub
from tests.support.trackers.jira.backend import Jira
from tests.support.trackers.linear.backend import Linear
from tests.support.trackers.local.backend import Local
from tests.support.trackers.protocol import on
from tests.support.trackers.slack.backend import SlackBackend

MOVE = "mutation ($id: String!, $state: String) { issueUpdate(id: $id, input: {stateId: $state}) { success } }"


def results(rig, count):
    """Whether each of the agent's calls failed, and what it answered."""
    until("the agent has made its calls", lambda: len(rig.events("tool")) >= count, 60)
    replies = (event["reply"]["result"] for event in rig.events("tool")[:count])
    return [(reply["isError"], json.loads(reply["content"][0]["text"])) for reply in replies]


def script(*steps):
    return "@probe id {{ issue.identifier }}\n" + "".join(steps)


@on(Local, Linear, Jira, GitHub, SlackBackend, DiscordBackend)
def test_by_default_an_agent_comments_on_another_issue_but_moves_only_its_own(backend, make_rig):
    own, other = backend.seed("Own"), backend.seed("Other", "Done")
    calls = (
        backend.status_call(other.identifier, "Todo"),
        backend.comment_call(other.id, "Please reopen this"),
        backend.status_call(own.identifier, "Done"),
    )
    rig = make_rig(backend.workflow(), script(*map(step, calls)))
    rig.serve()

    (refused, answer), (comment_failed, _), (move_failed, _) = results(rig, 3)

    assert refused and f"tools.{backend.pack}.scope: all" in answer["error"]["message"]
    assert not comment_failed and not move_failed
    assert (backend.state(own.id), backend.state(other.id)) == ("Done", "Done")


@on(Local, SlackBackend)
def test_under_the_scope_all_an_agent_moves_any_issue(backend, make_rig):
    backend.seed("Own")
    other = backend.seed("Other", "Done")
    workflow = backend.workflow() | {"tools": {backend.pack: {"scope": "all"}}}
    rig = make_rig(workflow, script(step(backend.status_call(other.id, "Cancelled")), "@probe wait never\n"))
    rig.serve()

    assert not results(rig, 1)[0][0]
    assert backend.state(other.id) == "Cancelled"


@pytest.mark.parametrize(
    ("backend", "new"), [(Local, "BOARD-2"), (Linear, "ENG-2"), (Jira, "ENG-2"), (GitHub, "GH-2")], indirect=["backend"]
)
def test_an_agent_files_an_issue_once_and_may_move_it(backend, make_rig, new):
    backend.seed("Own")
    create = step(backend.create_calls("Follow up")[-1])
    prompt = script('{% if issue.title == "Own" %}\n', create, create, step(backend.status_call(new, "Done")))
    rig = make_rig(backend.workflow(), prompt + "{% endif %}\n@probe wait never\n")
    rig.serve()

    answers = results(rig, 3)

    assert [failed for failed, _ in answers] == [False] * 3
    filed = answers[1][1]["issue"]
    assert (filed["identifier"], backend.state(filed["id"])) == (new, "Done")


@on(Linear)
@pytest.mark.core
def test_a_move_by_raw_graphql_waits_for_the_check_and_carries_no_secret(backend, make_rig):
    own, other = backend.seed("Own"), backend.seed("Other", "Backlog")

    def move(issue):
        return step(("linear_graphql", {"query": MOVE, "variables": {"id": issue.identifier, "state": "In Review"}}))

    comment = step(backend.raw_comment_call(own.id, f"The key is {backend.secret}"))
    prompt = script(comment, move(other), move(own), "@probe wait mended\n", move(own))
    rig = make_rig(backend.workflow(), prompt)
    rig.configure(backend.workflow() | {"hooks": {"verify": f"test -e {rig.root}/mended"}}, prompt)
    rig.serve()

    _, (_, foreign), (_, unchecked) = results(rig, 3)
    assert "tools.linear.scope" in foreign["error"]["message"]
    assert "hooks.verify failed" in unchecked["error"]["message"]
    assert (backend.state(own.id), backend.state(other.id)) == ("Todo", "Backlog")
    assert backend.comments(own.id)[0].startswith("The key is [REDACTED]")

    (rig.root / "mended").touch()
    rig.open_gate("mended")

    assert results(rig, 4)[3] == (False, {"data": {"issueUpdate": {"success": True}}})
    assert backend.state(own.id) == "In Review"
