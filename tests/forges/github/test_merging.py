"""The asynchronous merge, the classic one, and the merge queue."""

import pytest

from lorenz.sdk import ForgeError
from tests.support.forges.github.backend import GitHub
from tests.support.forges.protocol import on

pytestmark = on(GitHub)


@pytest.fixture(params=["async", "classic"])
def either_route(request, backend):
    backend.server.has_async_merge = request.param == "async"


def merge(forge, pull):
    forge.merge(forge.read(pull.number), "squash", "Add a cart", "It holds items.")


def test_a_merge_names_its_commit_method_and_message(forge, repo, pull, either_route):
    merge(forge, pull)

    wanted = {"sha": pull.head, "merge_method": "squash", "commit_title": "Add a cart"}
    (how,) = repo.merges
    assert how.items() >= (wanted | {"commit_message": "It holds items."}).items()


@pytest.mark.parametrize(
    "rule", [{"approvals": 1}, {"classic_checks": ("test",)}, {"up_to_date": True}, {"resolved_threads": True}], ids=str
)
def test_an_admins_token_bypasses_no_rule(backend, forge, repo, pull, either_route, rule):
    backend.make_admin()
    backend.push("main")
    backend.line_comment(pull.number, "Why?")
    seen = forge.read(pull.number)
    vars(repo.rules).update(rule)

    with pytest.raises(ForgeError, match="did not merge pull request 1"):
        forge.merge(seen, "merge", "Title", "")

    assert pull.state == "OPEN"
    assert forge.read(pull.number).blocked_by


@pytest.mark.parametrize("has_queue", [False, True])
def test_a_head_that_has_moved_is_neither_merged_nor_queued(backend, forge, repo, pull, either_route, has_queue):
    repo.rules.queue = has_queue
    assert forge.has_queue(pull.number) == has_queue
    seen = forge.read(pull.number)
    backend.push("work")

    with pytest.raises(ForgeError, match="Head branch was modified"):
        forge.merge(seen, "merge", "Title", "")

    assert (pull.state, pull.is_queued) == ("OPEN", False)


def test_a_base_that_has_changed_is_not_merged_into(backend, forge, pull):
    seen = forge.read(pull.number)
    backend.push("release")
    pull.base = "release"

    with pytest.raises(ForgeError, match="its base has changed to release"):
        forge.merge(seen, "merge", "Title", "")

    assert pull.state == "OPEN"


def test_the_classic_merge_waits_to_hear_that_the_rules_are_met(backend, forge, pull):
    backend.server.has_async_merge, pull.unsettled_reads = False, float("inf")
    with pytest.raises(ForgeError, match="its merge state is unknown"):
        merge(forge, pull)
    assert pull.state == "OPEN"

    pull.unsettled_reads = 4
    merge(forge, pull)
    assert pull.state == "MERGED"


def test_a_slow_merge_is_an_error_and_the_next_try_joins_it(backend, forge, repo, pull):
    backend.server.holds_merges = True
    with pytest.raises(ForgeError, match="still merging"):
        merge(forge, pull)
    assert forge.read(pull.number).state == "open"

    def finish_at_the_first_look(request):
        backend.server.holds_merges = "/merge-async/" not in request.path
        return False

    backend.server.inject("server_error", when=finish_at_the_first_look)
    merge(forge, pull)
    assert (pull.state, len(repo.merges)) == ("MERGED", 1)


def test_a_running_merge_of_another_commit_is_not_taken_for_this_one(backend, forge, pull):
    backend.server.holds_merges = True
    with pytest.raises(ForgeError, match="still merging"):
        merge(forge, pull)
    backend.push("work")

    with pytest.raises(ForgeError, match="another of its commits is under way"):
        merge(forge, pull)


def test_an_outage_of_the_new_route_does_not_lead_to_the_classic_one(backend, forge, pull):
    backend.server.inject("server_error", when=lambda request: request.method == "PUT")

    with pytest.raises(ForgeError, match="outcome unknown"):
        merge(forge, pull)

    assert [each.path.rpartition("/")[2] for each in backend.server.requests if each.method == "PUT"] == ["merge-async"]


def test_queued_is_not_merged(backend, forge, repo, pull, either_route):
    backend.make_admin()  # Who could skip the queue.
    repo.rules.queue = True

    merge(forge, pull)
    queued = forge.read(pull.number)
    assert (queued.state, queued.is_queued, queued.merge_commit, queued.blocked_by) == ("open", True, None, "")

    repo.dequeue(pull, "merged")
    leaving = forge.read(pull.number)
    assert (leaving.state, leaving.is_queued, leaving.blocked_by) == ("open", True, "")

    repo.merge(pull)
    assert forge.read(pull.number).state == "merged"


def test_a_drop_from_the_queue_shows_with_its_reason_until_the_next_push(backend, forge, repo, pull):
    repo.rules.queue = True
    merge(forge, pull)
    assert forge.poll([pull.number])[0].is_queued

    repo.dequeue(pull, "failed_checks")
    (dropped,) = forge.poll([pull.number])
    assert (dropped.is_queued, dropped.blocked_by) == (False, "the merge queue dropped it: failed checks")

    backend.push("work")
    assert forge.poll([pull.number])[0].blocked_by == ""


def test_a_queue_needs_no_branch_to_be_up_to_date(backend, forge, repo, pull):
    repo.rules.queue = repo.rules.up_to_date = True
    backend.push("main")

    assert forge.read(pull.number).mergeability == "unknown"


def test_mistake_11_merged_rests_on_the_state_and_not_on_the_merge_commit(backend, forge, pull):
    forge.poll([pull.number])
    backend.person_merges(pull.number)
    assert forge.read(pull.number).merge_commit == backend.tip("main")

    pull.merge_commit = None

    for each in (forge, backend.connect()):
        assert [seen.state for seen in (*each.poll([pull.number]), each.read(pull.number))] == ["merged", "merged"]


def test_mistake_11_a_merge_commit_does_not_make_a_closed_one_merged(backend, forge, repo, pull):
    pull.merge_commit = repo.commit(backend.tip("main"), pull.head)
    backend.person_closes(pull.number)

    seen = forge.read(pull.number)

    assert (seen.state, seen.merge_commit) == ("closed", None)
