import re

import pytest

from lorenz.remote.paging import all_pages
from lorenz.sdk import TrackerError
from lorenz.tracker.jira.mcp import ISSUE_LISTS
from lorenz.tracker.jira.mcp_pages import Pager
from tests.support.trackers.jira.backend_mcp import JiraMcpCutting, JiraMcpStreaming, McpAtlassian
from tests.support.trackers.protocol import on
from tests.tracker.jira.test_jira import call

IDS = [str(number) for number in range(1, 121)]


def read_all(answer, *arguments):
    """`answer` gets the issues that match, from the offset on."""

    def tool(jql, limit, offset=0, page=None):
        left_out = re.findall(r"\d+", jql)
        return answer([{"id": number} for number in IDS if number not in left_out][offset:])

    pager = Pager("search", tool, arguments.__contains__, ISSUE_LISTS, jql="project = ENG")
    return [issue["id"] for issue in all_pages("jira", "searchIssues", pager.fetch)]


@on(JiraMcpCutting)
def test_a_server_that_cuts_each_page_short_still_gives_every_issue(backend):
    ids = [backend.site.add("Any", project=("ENG", "OPS")[number % 2])["id"] for number in range(53)]
    client = backend.connect(jql="project in (ENG, OPS) ORDER BY Rank").client()

    assert [issue.id for issue in client.candidates().issues] == ids
    assert [issue.assigned_to_worker for issue in client.by_ids(ids[:12]).issues] == [True] * 12


@pytest.mark.parametrize(
    ("answer", "arguments"),
    [
        (lambda found: found[:20], ()),
        (lambda found: found[:20], ("offset",)),
        (lambda found: {"issues": found[:20], "total": len(found)}, ()),
        (lambda found: {"issues": {"nodes": found[:50], "totalCount": len(found[:50])}}, ("page",)),
        (
            lambda found: {
                "issues": {"nodes": found[:5], "totalCount": len(found), "pageInfo": {"hasNextPage": False}}
            },
            (),
        ),
    ],
    ids=["no sign", "no total", "no way on", "the page as its total", "a wrong flag"],
)
def test_a_short_page_is_not_taken_for_the_whole(answer, arguments):
    assert read_all(answer, *arguments) == IDS


def test_a_server_that_never_gives_the_rest_is_an_error():
    with pytest.raises(TrackerError, match="gave 1 items and no way to the rest"):
        read_all(lambda found: {"issues": [{"id": "1"}], "total": 120})


@on(McpAtlassian)
def test_a_list_of_only_the_last_comments_says_so(backend, connection, client):
    issue = backend.seed("Any").identifier
    for number in range(101):
        backend.person_comments(issue, str(number))

    first, *rest = call(connection, "list_comments", issueId=issue)["comments"]

    assert "only the last 100 comments" in first["body"] and len(rest) == 100
    assert len(client.new_comments(issue, "0").comments) == 100


@on(JiraMcpStreaming)
def test_comments_that_lack_the_last_ones_are_an_error(backend, client):
    record = {"key": "ENG-1", "fields": {"comment": {"comments": [{"id": "1"}], "startAt": 0, "total": 2}}}
    backend.server.fault_cut = lambda request: backend.server.answer(request, record)
    backend.server.inject("cut", when=lambda request: request.json["method"] == "tools/call")

    with pytest.raises(TrackerError, match="gave 1 of the 2 comments"):
        client.new_comments("ENG-1", "0")
