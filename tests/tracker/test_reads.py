import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from lorenz.sdk import Listing, TrackerError
from tests.support.rig import until
from tests.support.trackers.github.backend import GitHub
from tests.support.trackers.local.backend import Local
from tests.support.trackers.protocol import on

FOLDER_NAMES = ["lost+found", "..", "a b", 'x") OR id != ("', "ü/../?#%", "NOPE-999999", "12345678901234567890123", "-"]


def ids(listing):
    return sorted(issue.id for issue in listing.issues)


def test_candidates_are_the_active_issues(backend, client):
    todo = backend.seed("Fix the café's menu", description="It lists tea twice.")
    started, done = backend.seed("Started", "In Progress"), backend.seed("Finished", "Done")

    found = {issue.id: issue for issue in client.candidates().issues}

    assert {key: (issue.state, issue.state_type) for key, issue in found.items()} == {
        todo.id: ("Todo", "unstarted"),
        started.id: ("In Progress", "started"),
    }
    assert (found[todo.id].identifier, found[todo.id].title) == (todo.identifier, "Fix the café's menu")
    assert "It lists tea twice." in found[todo.id].description
    assert ids(client.by_states(["Done"])) == [done.id]
    assert client.by_states([]).issues == ()


def test_every_page_is_read(backend, client):
    seeded = sorted(backend.seed(f"Task {n}").id for n in range(backend.page_size * 2 + 10))

    assert ids(client.candidates()) == seeded
    assert ids(client.by_ids(seeded)) == seeded


def test_issues_are_found_by_id_or_identifier_and_other_names_are_gone(backend, connection):
    first, second = backend.seed("First"), backend.seed("Second", "Done")

    listing = connection.fetch([*FOLDER_NAMES, first.id, second.identifier, first.identifier])

    assert (ids(listing), listing.unreadable) == (sorted([first.id, second.id]), {})
    assert connection.fetch([]) == Listing()


def test_a_moved_issue_is_seen_and_a_deleted_one_is_gone(backend, client):
    moved, deleted = backend.seed("Moved"), backend.seed("Deleted")
    client.candidates()
    backend.move(moved.id, "Done")
    backend.delete(deleted.id)

    assert client.candidates() == Listing()
    listing = client.by_ids([moved.id, deleted.id])
    assert ([(issue.id, issue.state) for issue in listing.issues], listing.unreadable) == ([(moved.id, "Done")], {})


@pytest.mark.needs("blockers")
def test_blockers_come_with_their_present_state(backend, client):
    blocker, blocked = backend.seed("First", "In Progress"), backend.seed("Second")
    backend.block(blocked.id, blocker.id)

    def blockers():
        return {issue.id: [(b.identifier, b.state) for b in issue.blockers] for issue in client.candidates().issues}

    assert blockers() == {blocker.id: [], blocked.id: [(blocker.identifier, "In Progress")]}
    backend.move(blocker.id, "Done")
    assert blockers()[blocked.id] in ([], [(blocker.identifier, "Done")])


def test_a_malformed_issue_is_named_and_is_not_gone(backend, client):
    good, bad = backend.seed("Good"), backend.seed("Bad")
    backend.spoil(bad.id)

    for listing in (client.candidates(), client.by_ids([good.id, bad.id])):
        assert (ids(listing), list(listing.unreadable)) == ([good.id], [bad.id])
        assert bad.identifier in listing.unreadable[bad.id]


@pytest.mark.needs("remote")
def test_a_fault_is_an_error_and_never_no_issues_gone_or_a_lost_comment(backend, client, fault, timing):
    issue = backend.seed("Running")
    (listed,) = client.candidates().issues
    backend.server.inject(fault)
    backend.person_comments(issue.id, "Use the blue one")
    timing.timeout = 0.02 if fault == "timeout" else 30

    def news():
        return client.new_comments(issue.id, listed.issue_event_cursor)

    for read in (client.candidates, lambda: client.by_ids([issue.id]), lambda: client.by_ids([issue.identifier]), news):
        with pytest.raises(TrackerError) as raised:
            read()
        assert backend.secret not in str(raised.value) and "<html" not in str(raised.value)

    backend.server.heal()
    timing.timeout = 30
    assert ids(client.candidates()) == ids(client.by_ids([issue.id])) == [issue.id]
    assert [comment.text.strip() for comment in news().comments] == ["Use the blue one"]


@pytest.mark.needs("remote")
@pytest.mark.parametrize("passing", ["server_error", "rate_limit"])
def test_a_read_outlasts_a_passing_fault(backend, client, passing):
    issue = backend.seed("Running")
    backend.server.inject(passing, times=2)

    assert ids(client.candidates()) == [issue.id]


@pytest.mark.needs("remote", "cursors")
def test_a_bad_cursor_is_an_error_and_not_a_short_list(backend, client):
    for n in range(backend.page_size * 2 + 1):
        backend.seed(f"Task {n}")
    backend.server.inject("bad_cursor")

    with pytest.raises(TrackerError, match="pagination"):
        client.candidates()


@pytest.mark.needs("remote")
def test_a_slow_poll_holds_up_no_tool_call(backend, connection):
    issue = backend.seed("Running")
    stuck = threading.Event()
    backend.server.inject("timeout", times=1, when=lambda _: stuck.set() or True)

    with ThreadPoolExecutor() as pool:
        poll = pool.submit(connection.fetch)
        until("the poll is stuck", stuck.is_set)
        try:
            pool.submit(connection.call, *backend.comment_call(issue.id, "still here"), issue.id).result(20)
            assert not poll.done()
        finally:
            backend.server.heal()
        assert ids(poll.result()) == [issue.id]


@pytest.mark.needs("remote")
@pytest.mark.slow
def test_a_quiet_poll_costs_requests_by_the_page_and_not_by_the_issue(backend, client):
    total = backend.page_size * 5
    running = [backend.seed(f"Task {n}", "In Progress" if n < 50 else "Todo").id for n in range(total)][:50]
    backend.settle()
    client.candidates(), client.by_ids(running)
    backend.server.requests.clear()

    assert (len(client.candidates().issues), len(client.by_ids(running).issues)) == (total, 50)
    assert len(backend.server.requests) <= backend.quiet_poll_budget(total, 50)


def test_check_passes_a_sound_workflow(backend, client):
    backend.seed("Any")

    assert {finding.status for finding in client.check()} == {"ok"}


@pytest.mark.needs("remote")
def test_check_reports_an_expired_token(backend, client):
    backend.server.inject("expired_token")

    assert ("credential", "error") in [(finding.id, finding.status) for finding in client.check()]


@pytest.mark.needs("checks_states")
def test_check_names_a_state_that_does_not_exist(backend):
    backend.seed("Any")
    findings = backend.connect(active_states=["Todo", "In Porgress"]).client().check()

    assert any("In Porgress" in finding.message for finding in findings if finding.status != "ok")


@on(Local, GitHub)
def test_a_state_is_not_called_completed_for_its_name_alone(backend):
    blocker, blocked = backend.seed("First", "done"), backend.seed("Second")
    backend.block(blocked.id, blocker.id)

    first, second = backend.connect(terminal_states=["Merged"]).fetch([blocker.id, blocked.id]).issues

    assert (first.state_type, second.blockers[0].state_type) == ("started", "started")
