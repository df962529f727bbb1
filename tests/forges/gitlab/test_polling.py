import pytest

from lorenz.sdk import ForgeError
from tests.support.forges.gitlab.backend import READ_COST, GitLab
from tests.support.forges.protocol import on
from tests.support.trackers.standin import Response

pytestmark = on(GitLab)


@pytest.fixture
def numbers(backend):
    """The last of them is not read in its turn within three polls."""
    for index in range(5):
        backend.ci(backend.push(f"work-{index}"), "passed")
    return [backend.person_opens(f"work-{index}") for index in range(5)]


@pytest.fixture
def last(backend, numbers):
    return backend.requests[numbers[-1]]


def test_a_comment_shows_at_once_though_it_does_not_move_the_update_time(backend, forge, numbers, last):
    forge.poll(numbers)
    updated_at = last.updated_at
    backend.person_comments(last.iid, "Rename it")
    assert last.updated_at == updated_at
    assert [comment.text for comment in forge.poll(numbers)[-1].comments] == ["Rename it"]


def test_an_approval_that_is_given_again_shows_at_once(backend, forge, numbers, last):
    backend.review(last.iid, "approve")
    head = backend.push(last.source)
    forge.poll(numbers)
    backend.review(last.iid, "approve")
    assert [review.commit for review in forge.poll(numbers)[-1].reviews] == [head]


def test_a_push_to_the_base_costs_one_more_request_and_finds_the_conflict(backend, forge, numbers, last):
    forge.poll(numbers)
    backend.make_conflict(last.iid)
    for request in backend.requests.values():
        request.status = "unchecked"
    backend.server.requests.clear()
    forge.poll(numbers)
    assert len(backend.server.requests) == 2 + READ_COST
    assert [pull.mergeability for pull in forge.poll(numbers)] == ["clean"] * 4 + ["conflict"]


def test_a_merge_status_that_ends_as_it_was_before_a_push_shows_at_once(backend, forge, numbers, last):
    forge.poll(numbers)
    backend.push(last.source)
    last.status = "checking"
    assert forge.poll(numbers)[-1].mergeability == "unknown"
    last.status = None
    assert forge.poll(numbers)[-1].mergeability == "clean"


def test_what_no_summary_shows_is_found_in_its_turn(backend, forge, numbers, last):
    backend.person_comments(last.iid, "Rename it")
    forge.poll(numbers)
    last.notes[0].body = "Remove it"
    texts = [forge.poll(numbers)[-1].comments[0].text for _ in numbers]
    assert texts[-1] == "Remove it"


def test_one_with_a_running_pipeline_has_its_turn_first(backend, forge, numbers, last):
    backend.ci(last.sha, "pending", "slow")
    forge.poll(numbers)
    backend.ci(last.sha, "failed")
    assert [check.state for check in forge.poll(numbers)[-1].checks] == ["pending", "failed"]


def test_a_poll_says_nothing_older_than_a_read_has(backend, forge, numbers, last):
    backend.review(last.iid, "approve")
    forge.poll(numbers)
    backend.demote("reviewer")
    assert forge.read(last.iid).reviews == forge.poll(numbers)[-1].reviews == ()


def test_a_change_is_not_lost_with_a_poll_that_fails(backend, forge, numbers, last):
    forge.poll(numbers)
    backend.person_closes(last.iid)
    backend.server.inject("expired_token", when=lambda request: request.method == "GET")
    with pytest.raises(ForgeError):
        forge.poll(numbers)
    backend.server.heal()
    assert forge.poll(numbers)[-1].state == "closed"


@pytest.mark.parametrize(
    "reply",
    [
        {"data": {"project": None}},
        {"data": {"project": {"mergeRequests": {"pageInfo": {"hasNextPage": True}, "nodes": []}}}},
        {"data": {"project": {"mergeRequests": {"pageInfo": {"hasNextPage": False}, "nodes": [None]}}}},
        {
            "data": {"project": {"mergeRequests": {"pageInfo": {"hasNextPage": False}, "nodes": []}}},
            "errors": [{"message": "Timeout on MergeRequest.detailedMergeStatus"}],
        },
    ],
)
def test_part_of_a_summary_is_an_error(backend, forge, numbers, reply):
    backend.server.fault_part = lambda _: Response(reply)
    backend.server.inject("part")
    with pytest.raises(ForgeError, match="gitlab graphql"):
        forge.poll(numbers)
