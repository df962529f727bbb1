import pytest

from lorenz.model.messages import CallTool, MadeIssue
from lorenz.tracker import answers
from tests.support.trackers.discord.backend import DiscordBackend
from tests.support.trackers.gitea.backend import Gitea
from tests.support.trackers.github.backend import GitHub
from tests.support.trackers.gitlab.backend import GitLab
from tests.support.trackers.jira.backend import Jira
from tests.support.trackers.protocol import on
from tests.support.trackers.slack.backend import SlackBackend


def call(connection, name, arguments, issue_id):
    return answers.call_tool(connection, CallTool("a", "", connection.settings, issue_id, name, arguments), False)


@pytest.mark.needs("creates")
def test_a_new_issue_is_described_by_its_title_and_reported_under_the_names_that_a_read_gives(backend, connection):
    own = backend.seed("Own").id

    for name, arguments in backend.create_calls("Follow up"):
        assert connection.describe_call(name, arguments, own).new_title == "Follow up"
        result = call(connection, name, arguments, own)

        issue = connection.call(*backend.read_call(result.made.identifier), own)["issue"]
        assert (result.is_error, issue["id"], issue["title"]) == (False, result.made.id, "Follow up")
        assert connection.describe_call(*backend.status_call(result.made.identifier, "Done"), own).moved == issue["id"]


@on(Jira, GitHub, GitLab, Gitea)
def test_a_new_issue_is_reported_though_a_later_step_fails(backend, connection):
    own = backend.seed("Own")
    backend.server.inject("server_error", when=lambda request: "/issue" in request.path and request.method == "GET")

    result = call(connection, *backend.create_calls("Follow up")[0], own.id)

    assert result.is_error and "was created" in result.payload["error"]["message"]
    backend.server.heal()
    issue = connection.call(*backend.read_call(result.made.identifier), own.id)["issue"]
    assert result.made == MadeIssue(issue["id"], issue["identifier"]) != MadeIssue(*own)


@on(SlackBackend, DiscordBackend)
def test_no_chat_tool_starts_an_issue(backend, connection):
    own, bot = backend.seed("Own").id, backend.config()["bot_user_id"]
    chatter = f"{own.partition(':')[0]}:{backend.server.say('Lunch?')}"
    workpad, request = backend.other_calls(chatter)[0], f"<@{bot}> Do more"

    for attempt in (backend.comment_call(chatter, request), backend.status_call(chatter, "Todo"), workpad):
        assert "no tracked issue" in call(connection, *attempt, own).payload["error"]["message"]
    assert not call(connection, *backend.comment_call(own, request), own).is_error

    assert [issue.id for issue in backend.connect().fetch().issues] == [own]
