"""Opening, finding, retargeting and merging."""

from contextlib import suppress
from urllib.parse import urlsplit

import pytest

from lorenz.sdk import ForgeError
from tests.support.forges.steps import BRANCH, checked, merged, opened, states, verdicts
from tests.support.rig import until


def test_a_pull_request_is_opened_once_and_found_by_its_branch(backend, forge):
    head = backend.push(BRANCH)
    title, body = 'Größe: "50%" & <b>', "It adds `notes.txt`.\n\n- a\\b\n\n<!-- lorenz 1 -->"
    assert forge.find(BRANCH) is None

    number = forge.open(BRANCH, "main", title, body)

    assert backend.texts(number) == (title, body)
    assert forge.find(BRANCH) == number
    assert forge.find("lorenz/GT") is forge.find("GT-1") is forge.find("main") is None
    pull = checked(forge, number)
    assert (pull.number, pull.state, pull.head, pull.base) == (number, "open", head, "main")
    assert pull.url.startswith("http") and pull.url.endswith(f"/{number}")
    assert (pull.merge_commit, pull.is_draft, pull.is_queued, pull.reviews, pull.comments) == (
        None,
        False,
        False,
        (),
        (),
    )
    with pytest.raises(ForgeError):
        forge.open(BRANCH, "main", title, body)
    assert backend.pulls() == [number]


def test_only_a_person_makes_a_draft(backend, forge):
    backend.push(BRANCH)
    for title in ("WIP: the notes", "Draft: the notes"):
        number = forge.open(BRANCH, "main", title, "")
        assert not forge.read(number).is_draft and "the notes" in backend.texts(number)[0]
        backend.person_closes(number)

    assert forge.read(backend.person_opens(BRANCH, draft=True)).is_draft


def test_find_prefers_the_open_one_to_the_latest_closed_and_ignores_forks(backend, forge):
    backend.fork_opens(BRANCH)
    assert forge.find(BRANCH) is None

    first, _ = opened(backend)
    backend.person_closes(first)
    assert forge.find(BRANCH) == first
    second = backend.person_opens(BRANCH)
    assert forge.find(BRANCH) == second
    backend.person_closes(second)
    assert forge.find(BRANCH) == second
    assert (forge.read(second).state, forge.read(second).merge_commit) == ("closed", None)


def test_a_conflict_is_reported_and_not_merged(backend, forge):
    number, _ = opened(backend)
    assert checked(forge, number).mergeability in ("clean", "unknown")

    backend.make_conflict(number)

    pull = until("a conflict", lambda: (pull := forge.read(number)).mergeability == "conflict" and pull)
    with pytest.raises(ForgeError):
        forge.merge(pull, "squash", "Add the notes", "")
    assert backend.state(number) == "open"


def test_a_merge_takes_only_the_commit_that_was_judged(backend, forge):
    number, _ = opened(backend)
    judged = checked(forge, number)
    newer = backend.push(BRANCH)
    assert checked(forge, number).head == newer

    with pytest.raises(ForgeError):
        forge.merge(judged, "squash", "Add the notes", "")

    assert backend.state(number) == "open"
    assert merged(backend, forge, forge.read(number), "merge").head == newer


@pytest.mark.needs("required_approvals")
def test_an_admins_token_bypasses_no_required_approval(backend, forge):
    backend.protect(approvals=1)
    backend.make_admin()
    number, _ = opened(backend)
    pull = checked(forge, number)
    assert pull.mergeability == "blocked" and pull.blocked_by

    with pytest.raises(ForgeError):
        forge.merge(pull, "squash", "Add the notes", "")

    assert backend.state(number) == "open"
    backend.review(number, "approve")
    assert checked(forge, number).mergeability in ("clean", "unknown")
    assert merged(backend, forge, forge.read(number), "rebase").state == "merged"


def test_mistake_2_a_merge_is_done_or_refused_and_never_left_for_the_forge_to_time(backend, forge):
    backend.protect(checks=("test",))
    backend.make_admin()
    number, head = opened(backend)
    backend.ci(head, "pending")
    pull = checked(forge, number)
    assert states(pull) == {"test": "pending"}

    with pytest.raises(ForgeError):
        forge.merge(pull, "squash", "Add the notes", "")

    backend.ci(head, "passed")
    pull = forge.read(number)
    assert (pull.state, pull.is_queued) == ("open", False)


def test_mistake_9_a_green_head_stays_as_it_is_when_its_own_base_moves(backend, forge):
    backend.push("release")
    backend.push(BRANCH, "release")
    number, head = backend.person_opens(BRANCH, "release"), backend.tip(BRANCH)
    backend.ci(head, "passed")
    backend.review(number, "approve")
    assert checked(forge, number).base == "release"
    forge.retarget(number, "main")

    backend.push("main")

    pull = checked(forge, number)
    assert (pull.head, pull.base, states(pull)) == (head, "main", {"test": "passed"})
    assert pull.mergeability in ("clean", "unknown") and verdicts(pull)["reviewer"] == ("approve", head)
    assert merged(backend, forge, pull).head == head == backend.tip(BRANCH)


@pytest.mark.needs("outdated_rule")
def test_mistake_9_a_head_is_behind_only_when_a_rule_says_so(backend, forge):
    backend.protect(up_to_date=True)
    backend.make_admin()
    number, head = opened(backend)
    assert checked(forge, number).mergeability != "behind"

    backend.push("main")

    pull = until("it is behind", lambda: (pull := forge.read(number)).mergeability == "behind" and pull)
    with pytest.raises(ForgeError):
        forge.merge(pull, "squash", "Add the notes", "")
    assert (backend.state(number), backend.tip(BRANCH)) == ("open", head)


def test_mistake_10_after_a_person_merged_first_a_read_says_so(backend, forge):
    number, head = opened(backend)
    pull = checked(forge, number)
    backend.person_merges(number)
    landed = backend.tip("main")

    with suppress(ForgeError):  # A forge may call it a refusal, or a success.
        forge.merge(pull, "squash", "Add the notes", "")

    pull = forge.read(number)
    assert (pull.state, pull.head, pull.merge_commit, backend.tip("main")) == ("merged", head, landed, landed)


def test_mistake_11_a_merge_is_known_after_a_restart_with_its_commits(backend, forge):
    number, head = opened(backend)
    merged(backend, forge, checked(forge, number))
    backend.push(BRANCH)  # It is no part of what was merged.

    restarted = backend.connect()

    assert restarted.find(BRANCH) == number
    for pull in (restarted.read(number), *restarted.poll([number])):
        assert (pull.state, pull.head, pull.merge_commit) == ("merged", head, backend.tip("main"))


def test_mistake_13_a_merge_keeps_its_branch_and_the_pull_requests_on_it(backend, forge):
    first, head = opened(backend)
    second, _ = opened(backend, "lorenz/GT-2", BRANCH)
    texts = backend.texts(second)
    assert (list(forge.targeting("main")), list(forge.targeting(BRANCH))) == ([first], [second])

    merged(backend, forge, checked(forge, first), "merge")

    assert (backend.tip(BRANCH), backend.state(second)) == (head, "open")
    for _ in range(2):  # As after a lost reply.
        forge.retarget(second, "main")
    assert (list(forge.targeting("main")), list(forge.targeting(BRANCH))) == ([second], [])
    assert (forge.read(second).base, backend.texts(second)) == ("main", texts)


def test_git_gets_the_token_apart_from_an_address_on_the_same_host(backend, forge):
    access = forge.git_access()

    url = urlsplit(access.url)
    assert (url.netloc, url.path) == (urlsplit(backend.endpoint).netloc, f"/{backend.repo}.git")
    assert access.user and access.password == backend.secret and backend.secret not in repr(access)
