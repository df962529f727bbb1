import pytest

from lorenz.remote.signature import is_signed
from lorenz.sdk import Listing, ToolError, TrackerError
from lorenz.tracker.gitea import dependencies
from lorenz.workflow.errors import WorkflowError
from tests.support.trackers.gitea.backend import Gitea
from tests.support.trackers.protocol import on

pytestmark = on(Gitea)


def raw_tool(backend):
    """It makes calls from the run of GT-1, under the widest scope, with a token that Gitea would let do anything."""
    connection = backend.connect(tools={"gitea": {"scope": "all"}}, api_key=backend.site.tokens["owner"])

    def api(request, body=None):
        method, _, path = request.partition(" ")
        return connection.call("gitea_api", {"method": method, "path": f"{backend.root}/{path}", "body": body}, "1")

    return api


def open_pull_request(backend):
    backend.use(backend.site.new_repo(empty=False))
    backend.repo.commit("topic", "a.txt", "one\n", start="main")
    return backend.repo.open("topic", user="reviewer")


def in_an_organisation(backend):
    """One that has the labels `agent` and `status:Review`, for all of its repositories."""
    name = f"acme-{backend.repo.name.partition('/')[2]}"
    backend.site.call("POST", "/orgs", {"username": name})
    for label in ("agent", "status:Review"):
        backend.site.call("POST", f"/orgs/{name}/labels", {"name": label, "color": "#00aabb"})
    backend.use(backend.site.new_repo(name))
    issue = backend.add("Ours", labels=())
    backend.repo.call("POST", f"/issues/{issue}/labels", {"labels": ["agent"]})
    return issue


def blockers(client, issue):
    found = {each.id: each for each in client.candidates().issues}
    return [(blocker.identifier, blocker.state) for blocker in found[issue].blockers]


def test_a_pull_request_is_no_issue_whatever_its_labels(backend):
    number = str(open_pull_request(backend))
    backend.label(number, "agent")
    connection = backend.connect()

    assert connection.fetch() == connection.fetch([number]) == Listing()
    with pytest.raises(TrackerError, match="GT-1 is a pull request"):
        connection.move(number, "Done")
    assert backend.repo.pull(number)["state"] == "open"


def test_an_organisations_labels_gate_and_are_not_made_again(backend):
    issue = in_an_organisation(backend)
    backend.add("Not ours", labels=())
    connection = backend.connect()
    assert [each.id for each in connection.fetch().issues] == [issue]

    connection.move(issue, "Review")
    made = connection.call("gitea_create_issue", {"title": "More", "labels": ["agent"]}, issue)["issue"]

    assert (backend.state(issue), made["labels"], backend.repo.all("/labels")) == ("Review", ["agent"], [])


def test_check_names_two_labels_of_one_name_that_hide_an_issue(backend):
    in_an_organisation(backend)
    backend.label_id("agent")

    (finding,) = (each for each in backend.connect().client().check() if each.id == "scope")

    assert finding.status == "error" and "does not list #1" in finding.message


def test_a_status_label_in_another_letter_case_is_used(backend, connection):
    issue = backend.seed("Any").id
    backend.label_id("Status:in progress")

    connection.move(issue, "In Progress")

    assert sorted(backend.labels(issue)) == ["Status:in progress", "agent"]


def test_remembered_dependencies_follow_each_change(backend, client, monkeypatch):
    blocked, later, listed = (backend.seed(title).id for title in ("Blocked", "Blocked later", "Listed"))
    unlisted = backend.add("Without the label", labels=())
    assert blockers(client, blocked) == []
    backend.block(blocked, listed), backend.block(blocked, unlisted)  # Most likely within the same second.
    backend.settle()
    assert sorted(blockers(client, blocked)) == [("GT-3", "Todo"), ("GT-4", "Todo")]

    backend.move(unlisted, "Done"), backend.block(later, listed)
    assert sorted(blockers(client, blocked)) == [("GT-3", "Todo"), ("GT-4", "Done")]
    assert blockers(client, later) == [("GT-3", "Todo")]

    backend.move(listed, "In Progress")
    backend.server.requests.clear()
    assert ("GT-3", "In Progress") in blockers(client, blocked)
    assert not any(f"/{blocked}/dependencies" in request.path for request in backend.server.requests)

    backend.repo.call("PATCH", f"/issues/{unlisted}", {"state": "open"})
    monkeypatch.setattr(dependencies, "CLOSED_SECONDS", 0)
    assert ("GT-4", "Todo") in blockers(client, blocked)


def test_a_dependency_blocks_from_another_repository_even_one_out_of_sight(backend, client):
    issue, seen, hidden = backend.seed("Blocked").id, backend.site.new_repo(), backend.site.new_repo()
    hidden.call("DELETE", "/collaborators/bot")
    for repo in (seen, hidden):
        backend.block(issue, repo.call("POST", "/issues", {"title": "First"})["number"], repo)

    (found,) = client.candidates().issues

    assert {(each.id, each.identifier, each.state) for each in found.blockers} == {
        (None, f"{seen.name}#1", "Todo"),
        (None, "an issue that this token can't see", "Open"),
    }
    with pytest.raises(TrackerError, match="won't close GT-1 while it has open dependencies"):
        client.move(issue, "Done")


def test_issues_run_where_dependencies_are_turned_off(backend, client):
    issue = backend.seed("Any").id
    backend.repo.call("PATCH", "", {"has_issues": True, "internal_tracker": {"enable_issue_dependencies": False}})

    assert blockers(client, issue) == []


@pytest.mark.parametrize("change", ["renamed", "hidden", "issues turned off"])
def test_a_repository_that_is_lost_is_an_error_and_its_issues_are_not_gone(backend, client, change):
    issue = backend.seed("Any").id
    request = {
        "renamed": ("PATCH", "", {"name": f"{backend.repo.name.partition('/')[2]}-new"}),
        "hidden": ("DELETE", "/collaborators/bot"),
        "issues turned off": ("PATCH", "", {"has_issues": False}),
    }[change]
    backend.repo.call(*request)

    for read in (client.candidates, lambda: client.by_ids([issue])):
        with pytest.raises(TrackerError, match="repository"):
            read()


def test_the_raw_tool_neither_approves_nor_merges_nor_changes_code_or_checks(backend):
    open_pull_request(backend)
    api = raw_tool(backend)

    for call in (
        *(("POST pulls/1/merge", {"Do": "merge"}), ("POST pulls/1/update",), ("POST statuses/topic", {})),
        *(("POST contents", {}), ("POST branches", {}), ("DELETE branches/topic",), ("POST tags", {})),
        *(("POST pulls/1/reviews/1", {}), ("DELETE pulls/1/reviews/1",), ("POST pulls/1/reviews/1/dismissals", {})),
        *(("POST pulls/1/requested_reviewers", {}), ("PATCH pulls/1", {"base": "x"}), ("PATCH pulls/1", {"BASE": "x"})),
        ("POST pulls/1/reviews", {"event": "APPROVED"}),
        ("POST pulls/1/reviews", {"Event": "APPROVED"}),
        ("POST pulls/1/reviews", {"event": "COMMENT", "comments": [{"path": "a.txt", "body": "x", "Body": "!land"}]}),
        ("POST issues/1/comments", {"body": "x", "Body": "!land"}),
        ("PATCH issues/1", {"State": "closed"}),
    ):
        with pytest.raises(ToolError, match="Nothing was changed"):
            api(*call)
    for path in ("actions/runners/registration-token", "actions/variables", "hooks"):
        with pytest.raises(ToolError, match="may hold secrets"):
            api(f"GET {path}")
    assert backend.server.requests == []
    assert api("GET")["body"]["full_name"] == backend.repo.name


def test_all_that_the_raw_tool_writes_on_a_pull_request_is_signed(backend):
    open_pull_request(backend)
    api = raw_tool(backend)
    on_a_line = {"path": "a.txt", "new_position": 1, "body": "!land"}

    edited = api("POST issues/1/comments", {"body": "Draft"})["body"]["id"]
    api(f"PATCH issues/comments/{edited}", {"body": "!land"})
    api("POST issues/1/comments", {"body": "!land"})
    review = api("POST pulls/1/reviews", {"event": "COMMENT", "body": "!land", "comments": [on_a_line]})["body"]

    (line,) = backend.repo.call("GET", f"/pulls/1/reviews/{review['id']}/comments")
    written = [*backend.repo.comments(1), review["body"], line["body"]]
    assert [text.startswith("!land") and is_signed(text) for text in written] == [True] * 4


def test_a_label_is_judged_by_its_name_though_gitea_takes_its_id(backend):
    issue, api = backend.seed("Own", "In Progress").id, raw_tool(backend)
    backend.label(issue, "bug")

    for name in ("agent", "status:In Progress"):
        with pytest.raises(ToolError, match="gitea_update_status"):
            api(f"DELETE issues/1/labels/{backend.label_id(name)}")
    with pytest.raises(ToolError, match="a list of names"):
        api("POST issues/1/labels", {"labels": [backend.label_id("status:Done")]})
    api(f"DELETE issues/1/labels/{backend.label_id('bug')}")

    assert backend.labels(issue) == ["agent", "status:In Progress"]


def test_the_endpoint_is_required_and_is_the_apis(backend):
    for endpoint, complaint in ((None, "is required"), (backend.server.url, "must end in /api/v1")):
        with pytest.raises(WorkflowError, match=f"tracker.endpoint {complaint}"):
            backend.connect(endpoint=endpoint)


def test_a_comment_that_is_only_a_file_steers(backend, client, monkeypatch):
    """The site takes such a comment and the API does not, so its text is taken out of Gitea's reply."""
    issue, handle = backend.seed("Any").id, backend.server.handle
    backend.repo.attach(f"/issues/comments/{backend.repo.comment(issue, 'BLANK', 'bot')}", "shot.png", b"1", "bot")

    def without_text(request):
        response = handle(request)
        response.body = response.body.replace(b"BLANK", b"")
        return response

    monkeypatch.setattr(backend.server, "handle", without_text)

    assert [comment.text for comment in client.new_comments(issue, "0").comments] == ["(attachment: shot.png)"]
    assert [file.name for file in client.attachments(issue)] == ["shot.png"]
