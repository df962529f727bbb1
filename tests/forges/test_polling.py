"""`poll`: what it sees, and what it costs."""

import pytest

from lorenz.sdk import ForgeError
from tests.support.forges.steps import BRANCH, by_text, opened, states, verdicts

FEW_POLLS = 3  # What a forge cannot list may be so many polls old.


def test_each_kind_of_change_is_seen_within_a_few_polls(backend, forge):
    other, other_head = opened(backend, "lorenz/GT-2")
    number, head = opened(backend)
    backend.ci(other_head, "passed")

    def soon(is_seen, number=number):
        polls = ({pull.number: pull for pull in forge.poll([other, number])} for _ in range(FEW_POLLS))
        return any(is_seen(pulls[number]) for pulls in polls)

    assert [(pull.number, pull.head) for pull in forge.poll([other, number])] == [(other, other_head), (number, head)]
    for state in ("pending", "failed", "pending", "passed", "failed"):
        backend.ci(head, state)
        assert soon(lambda pull, state=state: states(pull) == {"test": state})
    backend.person_comments(number, "Why?")
    assert soon(lambda pull: "Why?" in by_text(pull))
    thread = backend.line_comment(number, "Rename this.")
    assert soon(lambda pull: "Rename this." in by_text(pull))
    backend.resolve(number, thread)
    assert soon(lambda pull: by_text(pull)["Rename this."].is_settled)
    approval = backend.review(number, "approve")
    assert soon(lambda pull: verdicts(pull) == {"reviewer": ("approve", head)})
    if backend.dismissals:
        backend.dismiss(number, approval)
        assert soon(lambda pull: pull.reviews == ())
    newer = backend.push(BRANCH)
    assert soon(lambda pull: (pull.head, pull.checks) == (newer, ()))
    backend.person_closes(number)
    assert soon(lambda pull: pull.state == "closed")
    backend.person_merges(other)
    assert {pull.number: pull.state for pull in forge.poll([other, number])} == {other: "merged", number: "closed"}


def test_one_that_is_gone_hides_no_other_but_a_repository_that_is_gone_is_an_error(backend, forge):
    number, _ = opened(backend)

    assert [pull.number for pull in forge.poll([number + 1, number])] == [number]
    assert list(forge.poll([])) == []
    with pytest.raises(ForgeError, match=str(number + 1)):
        forge.read(number + 1)
    elsewhere = backend.connect(repo=f"{backend.repo}-renamed")
    for call in (lambda: elsewhere.poll([number]), lambda: elsewhere.find(BRANCH), lambda: elsewhere.targeting("main")):
        with pytest.raises(ForgeError):
            call()


@pytest.mark.slow
def test_a_quiet_poll_costs_requests_by_the_page(backend, forge):
    heads = dict(opened(backend, f"lorenz/GT-{index}") for index in range(backend.many))
    for head in heads.values():
        backend.ci(head, "passed")
    numbers, last, budget = list(heads), max(heads), backend.quiet_poll_budget(backend.many)
    assert budget < backend.many
    forge.poll(numbers)

    for _ in range(3):
        backend.server.requests.clear()
        pulls = forge.poll(numbers)
        assert len(backend.server.requests) <= budget
        assert [(pull.number, pull.head, states(pull)) for pull in pulls] == [
            (number, head, {"test": "passed"}) for number, head in heads.items()
        ]

    # The last is on the last page.
    assert sorted(forge.targeting("main")) == numbers and forge.find(f"lorenz/GT-{backend.many - 1}") == last
    backend.review(last, "changes", "No.")
    backend.person_closes(last - 1)
    *_, closed, objected = forge.poll(numbers)
    assert closed.state == "closed" and verdicts(objected) == {"reviewer": ("changes", heads[last])}
    backend.ci(heads[last - 2], "failed")
    assert any(states(forge.poll(numbers)[-3]) == {"test": "failed"} for _ in range(FEW_POLLS))
