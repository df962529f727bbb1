"""`TrackerClient.create_issue`, which makes the parts of a split."""

import threading

import pytest

from lorenz.sdk import NewIssue, ToolError, TrackerError
from tests.support.rig import until
from tests.support.trackers.discord.backend import DiscordBackend
from tests.support.trackers.gitea.backend import Gitea
from tests.support.trackers.github.backend import GitHub
from tests.support.trackers.gitlab.backend import GitLab
from tests.support.trackers.jira.backend import Jira
from tests.support.trackers.jira.backend_mcp import JiraMcp
from tests.support.trackers.linear.backend import Linear
from tests.support.trackers.protocol import Ref, on
from tests.support.trackers.slack.backend import SlackBackend


def make_part(client, parent_id, title="A part", body="", blockers=(), made=None):
    made = [] if made is None else made
    (parent,) = client.by_ids([parent_id]).issues
    new = NewIssue(title=title, body=body, parent=parent, blockers=blockers)
    client.create_issue(new, lambda *names: made.append(Ref(*names)))
    return made[-1]


def listed(client):
    return {issue.id: issue for issue in client.candidates().issues}


def test_a_part_is_listed_in_the_first_state_and_routed_as_its_parent_is(backend, client):
    parent = backend.seed("Whole", "In Progress").id
    backend.label(parent, "Route-GPU", "ensemble:3")
    title, body = "Parse <a> & `b` for #route-other", "Step one.\n\nStep two for #route-third"
    labels = set(listed(client)[parent].labels) - {"ensemble:3", "status:in progress"}

    first = make_part(client, parent, title, body)
    second = make_part(client, parent, blockers=(first.id,))

    for reader in (client, backend.connect().client()):
        issues = listed(reader)
        part = issues[first.id]
        assert issues.keys() == {parent, first.id, second.id}
        assert (part.identifier, part.title, part.state) == (first.identifier, title, "Todo")
        assert body in part.description and set(part.labels) == labels >= {"route-gpu"}
        assert [issue.assigned_to_worker for issue in reader.by_ids([first.id, second.id]).issues] == [True, True]
        assert (issues[parent].blockers, part.blockers) == ((), ())
        assert [blocker.id for blocker in issues[second.id].blockers] == [first.id] * backend.blockers
        assert reader.new_comments(first.id, part.issue_event_cursor).comments == ()
    assert backend.parent(first.id) == backend.parent(second.id) == parent

    client.move(first.id, "Done")
    assert first.id not in listed(client)


@on(Linear, GitHub, GitLab, Gitea)
def test_a_part_has_its_parents_assignee(backend):
    parent, client = backend.seed("Whole").id, backend.connect(assignee="me").client()
    if backend.name == "linear":
        backend.server.issue(parent)["assignee"] = backend.server.me
    else:
        backend.assign(parent, backend.person)

    part = make_part(client, parent)

    assert listed(client)[part.id].assigned_to_worker


@on(Linear, Jira, JiraMcp, GitHub, GitLab, Gitea)
def test_a_link_that_fails_does_not_fail_the_part(backend, client, caplog):
    parent, blocker = backend.seed("Whole").id, backend.seed("First").id
    links = ("issueRelationCreate", "/issueLink", "issue_link", "/sub_issues", "/dependencies", "/links")

    def makes_link(request):
        return request.method != "GET" and any(link in f"{request.path} {request.body}" for link in links)

    backend.server.inject("server_error", when=makes_link)

    part = make_part(client, parent, blockers=(blocker,))

    assert listed(client)[part.id].blockers == () and part.identifier in caplog.text


@on(Jira)
def test_a_part_is_moved_out_of_the_projects_backlog(backend, client):
    parent = backend.seed("Whole").id
    backend.site.first_state = "In Review"

    assert backend.state(make_part(client, parent).id) == "Todo"


@on(Linear)
def test_a_team_that_closes_parents_by_itself_gets_a_relation_and_no_sub_issue(backend, client):
    parent = backend.seed("Whole").id
    backend.server.team["autoCloseParentIssues"] = True

    part = make_part(client, parent)

    (relation,) = backend.server.issue(part.id)["inverseRelations"]
    assert (backend.parent(part.id), relation["type"], relation["issue"]["id"]) == (None, "related", parent)


@on(GitHub)
def test_a_part_whose_label_was_dropped_is_reported_as_made_and_as_idle(backend, client):
    parent, made = backend.seed("Whole").id, []
    backend.server.may_push = False

    with pytest.raises(ToolError, match=r"GH-2 was created.*without push access"):
        make_part(client, parent, made=made)
    assert made == [("2", "GH-2")]


@on(SlackBackend, DiscordBackend)
def test_a_long_part_is_no_issue_until_all_of_it_is_posted(backend, client):
    parent = backend.seed("Whole").id
    body = "\n".join(f"Point {number} of many, with <b> & more" for number in range(150))
    backend.server.inject("server_error", when=lambda request: b"Point 149" in request.body)
    with pytest.raises(TrackerError):
        make_part(client, parent, body=body)
    backend.server.heal()
    assert listed(backend.connect().client()).keys() == {parent}

    part = make_part(client, parent, body=body)
    client.comment(part.id, "A later note")

    assert listed(backend.connect().client())[part.id].description.endswith(body)


@on(SlackBackend, DiscordBackend)
def test_nobody_else_can_start_a_part(backend, connection, client):
    parent = backend.seed("Whole").id
    channel, _, root = make_part(client, parent).id.partition(":")
    before, real = listed(client).keys(), backend.server.find(root)
    text, fields = real.get("text") or real["content"], {key: real[key] for key in ("metadata",) if key in real}

    copy = backend.server.say(text, **fields)
    backend.server.say("status: Todo", copy)
    connection.call(*backend.comment_call(parent, text), parent)

    fresh = backend.connect().client()
    assert listed(fresh).keys() == before and not fresh.by_ids([f"{channel}:{copy}"]).issues


@on(SlackBackend, DiscordBackend)
def test_a_part_that_another_connection_made_is_pushed(backend, client):
    parent, stop = backend.seed("Whole").id, threading.Event()
    is_open = threading.Event()
    watching = threading.Thread(target=client.watch, args=(lambda *_: is_open.set(), stop))
    watching.start()
    try:
        assert is_open.wait(20) and listed(client).keys() == {parent}
        part = make_part(backend.connect().client(), parent, body="Some text")
        until("the part is listed", lambda: part.id in listed(client))
    finally:
        stop.set()
        watching.join()
