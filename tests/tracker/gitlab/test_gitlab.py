from datetime import timedelta

import pytest

from lorenz.remote.signature import is_signed
from lorenz.sdk import Listing, ToolError, TrackerError
from lorenz.workflow.errors import WorkflowError
from tests.support.trackers.gitlab.backend import PROJECT, ROOT, GitLab
from tests.support.trackers.protocol import on
from tests.support.trackers.standin import Response
from tests.tracker.test_comments import cursor_of, texts
from tests.tracker.test_parts import make_part

pytestmark = on(GitLab)
COMMANDS = "/merge\n/approve\n```\n/close\n```\n/label ~status:Done"


@pytest.fixture
def api(backend):
    """It makes calls from the run of GL-1, under the widest scope."""
    connection = backend.connect(tools={"gitlab": {"scope": "all"}})

    def api(request, body=None, **more):
        method, _, path = request.partition(" ")
        return connection.call("gitlab_api", {"method": method, "path": f"{ROOT}/{path}", "body": body, **more}, "1")

    return api


def accept_everything(backend):
    backend.server.fault_accepted = lambda request: Response({}, 201)
    backend.server.inject("accepted")


def is_disarmed(text):
    return "/merge" in text and not any(line.startswith("/") for line in text.splitlines())


def test_no_text_of_lorenzs_or_an_agents_runs_as_a_quick_action(backend, connection, client, api):
    issue = backend.seed("Any").id
    draft = backend.person_comments(issue, "Draft")["id"]

    client.comment(issue, COMMANDS)
    connection.call(*backend.comment_call(issue, COMMANDS), issue)
    connection.call("gitlab_update_comment", {"issueId": issue, "commentId": draft, "body": COMMANDS}, issue)
    connection.call("gitlab_create_issue", {"title": "More", "body": COMMANDS}, issue)
    make_part(client, issue, body=COMMANDS)
    api("POST issues", {"title": "Raw", "description": COMMANDS})
    api("PUT issues/1", {"description": COMMANDS})

    written = [*backend.comments(issue), *(each["description"] for each in backend.server.issues.values())]
    assert list(map(is_disarmed, written)) == [True] * 7


def test_all_that_the_raw_tool_writes_on_a_merge_request_is_disarmed_and_its_notes_are_signed(backend, api):
    accept_everything(backend)

    for request in ("POST notes", "PUT notes/4", "POST discussions", "POST discussions/6a9c17/notes"):
        api(request.replace(" ", " merge_requests/3/"), {"body": COMMANDS})
        sent = backend.server.requests[-1].json["body"]
        assert is_disarmed(sent) and is_signed(sent), request
    for request in ("POST merge_requests", "PUT merge_requests/3"):
        api(request, {"description": COMMANDS})
        assert is_disarmed(backend.server.requests[-1].json["description"]), request


def test_the_raw_tool_neither_approves_nor_merges_nor_changes_code_checks_or_a_status(backend, api):
    for request in (
        *("PUT merge_requests/3/merge", "POST merge_requests/3/approve", "PUT merge_requests/3/rebase"),
        *("POST merge_trains/merge_requests/3", "PUT merge_requests/3/discussions/6a9c17", "PUT merge_requests/3.json"),
        *("POST statuses/abc", "POST repository/commits", "POST repository/branches", "PUT repository/files/a"),
        *("POST pipeline", "POST jobs/4/play", "POST issues/1/move", "DELETE issues/1", "POST access_tokens"),
    ):
        with pytest.raises(ToolError, match="not among the writes"):
            api(request, {})
    for call in (
        ("PUT merge_requests/3", {"target_branch": "release"}),
        ("PUT merge_requests/3", {"reviewer_ids": []}),
        ("PUT merge_requests/3/notes/4?body=!land", {}),
        ("POST merge_requests/3/notes", {"body": ["!land"]}),
        ("POST issues", {"title": "x", "merge_request_to_resolve_discussions_of": 3}),
        ("POST issues/1/links", {"target_issue_iid": 2, "link_type": "blocks"}),
        ("PUT issues/1", {"state_event": "close"}),
        ("PUT issues/1", {"labels": "agent"}),
        ("PUT issues/1", {"add_labels": "bug, Status:Done"}),
        ("PUT issues/1", {"add_labels": ["bug,status::Done"]}),
        ("PUT issues/1", {"remove_labels": "bug,agent"}),
    ):
        with pytest.raises(ToolError, match="Nothing was changed"):
            api(*call)
    assert backend.server.requests == []


def test_the_raw_tool_reads_work_but_no_settings(backend, api):
    accept_everything(backend)

    for path in ("", "variables", "triggers", "pipelines/4/variables", "pipeline_schedules/1", "terraform/state/a"):
        with pytest.raises(ToolError, match="may hold secrets"):
            api(f"GET {path}")
    for path in ("merge_requests", "merge_requests/3/discussions", "pipelines/4/jobs", "jobs/5/trace"):
        api(f"GET {path}")
        assert backend.server.requests[-1].path == f"/api/v4{ROOT}/{path}"


def test_a_duplicate_or_moved_issue_is_cancelled_and_a_scoped_label_is_a_state(backend):
    add = backend.server.add
    add("Duplicate", state="closed", duplicate_of="https://gitlab.example/api/v4/projects/7/issues/9")
    add("Moved", state="closed", moved_to_id=77), add("Scoped", labels=["agent", "status::in progress"])
    fresh, connection = add("Fresh"), backend.connect(terminal_states=["Done", "Cancelled"])

    assert [each.state for each in connection.fetch(["1", "2", "3"]).issues] == [
        "Cancelled",
        "Cancelled",
        "In Progress",
    ]
    connection.move("4", "In Progress")
    assert fresh["labels"] == ["agent", "status::in progress"]
    with pytest.raises(TrackerError, match="comma"):
        connection.move("4", "Later,urgent")


def test_a_task_is_no_issue_and_a_wildcard_is_no_label(backend, connection):
    backend.server.add("Task", issue_type="task")
    assert connection.fetch() == connection.fetch(["1"]) == Listing()

    backend.seed("Any")
    assert backend.connect(label="Any").fetch() == Listing()


def test_issues_that_are_turned_off_are_not_gone(backend, client):
    issue = backend.seed("Any").id
    backend.server.issues_enabled = False

    with pytest.raises(TrackerError, match="turned off"):
        client.by_ids([issue])


def test_a_link_blocks_until_closed_even_elsewhere_or_out_of_sight(backend, client):
    issue, add = backend.seed("Blocked").id, backend.server.add
    for other in (add("A", labels=[], project="acme/shop"), add("B", labels=[], private=True)):
        backend.server.link(issue, "is_blocked_by", other)
    backend.server.link(issue, "relates_to", add("C", labels=[]))

    assert [(each.identifier, each.state) for each in client.candidates().issues[0].blockers] == [
        ("acme/shop#2", "Todo"),
        ("an issue that this token can't see", "Open"),
    ]
    backend.server.fault_refused = lambda request: Response({"data": {"project": None}, "errors": [{"message": "No"}]})
    backend.server.inject("refused", when=lambda request: "graphql" in request.path)
    with pytest.raises(TrackerError, match="which issues are blocked"):
        client.candidates()


def test_the_community_edition_runs_parts_though_it_has_no_blockers(backend, client):
    backend.server.enterprise = False
    parent = backend.seed("Whole").id

    part = make_part(client, parent, blockers=(backend.seed("First").id,))

    assert client.by_ids([part.id]).issues[0].blockers == () and backend.parent(part.id) == parent


def test_the_part_of_a_confidential_issue_is_confidential(backend, client):
    backend.server.add("Secret", confidential=True)

    assert backend.server.get(make_part(client, "1").id)["confidential"]


def test_a_note_from_before_the_run_is_not_new_though_it_did_not_touch_the_issue(backend, client):
    issue = backend.seed("Any").id
    backend.server.now += timedelta(seconds=30)
    backend.person_comments(issue, "Before")
    started = cursor_of(client, issue)
    backend.server.now += timedelta(seconds=5)
    backend.person_comments(issue, "After")

    assert texts(client.new_comments(issue, started)) == ["After"]


def test_bots_strangers_and_imported_notes_do_not_steer(backend, client):
    issue = backend.seed("Any").id
    started = cursor_of(client, issue)
    for author in ("project_7_bot", "stranger", "ada"):
        backend.server.note(issue, author, author)
    backend.server.note(issue, "Imported", "ada", imported=True)

    assert texts(client.new_comments(issue, started)) == ["ada"]


def test_a_new_issue_is_assigned_by_name(backend, connection):
    made = connection.call("gitlab_create_issue", {"title": "More", "assignee": "@Ada"}, "1")["issue"]
    with pytest.raises(TrackerError, match="no user named nobody"):
        connection.call("gitlab_create_issue", {"title": "More", "assignee": "nobody"}, "1")

    assert (made["assigneeId"], len(backend.server.issues)) == ("ada", 1)


def test_the_project_may_be_pasted_as_an_address_but_the_token_goes_to_no_other_host(backend):
    for typed in (f"https://git.example/{PROJECT}/-/issues", f"git@git.example:{PROJECT}.git", f"{PROJECT}/"):
        assert backend.connect(repo=typed, endpoint="https://git.example/api/v4").settings.options["repo"] == PROJECT
    for typed in ("widgets", "acme/..", "acme//widgets", "acme/widgets?x"):
        with pytest.raises(WorkflowError, match=r"tracker\.repo must be group/name"):
            backend.connect(repo=typed)
    with pytest.raises(WorkflowError, match=r"to https://git\.example/api/v4"):  # Loading makes no request.
        backend.connect(repo=f"https://git.example/{PROJECT}", endpoint=None)


def test_an_upload_may_be_linked_by_its_whole_address_and_one_that_is_gone_is_named(backend, client):
    site, store = backend.server.url, backend.server.store
    own = [f"{site}/-/project/7{store('a.txt', b'A')}", f"{site}/{PROJECT}{store('b.txt', b'B')}"]
    others = [f"{site}/-/project/8{store('c.txt', b'C')}", f"{site}/acme/other{store('d.txt', b'D')}"]
    text = ", ".join([*own, *others, f"[gone](/uploads/{'0' * 32}/gone.txt)"])

    *files, gone = client.attachments(backend.seed("Any", description=text).id)

    assert [b"".join(file.read()) for file in files] == [b"A", b"B"]
    with pytest.raises(TrackerError, match=r"gone\.txt status 404\. It was deleted"):
        list(gone.read())
