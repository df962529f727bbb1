"""A fault gives the whole truth or an error, and no write happens twice."""

import re
from contextlib import suppress
from dataclasses import replace
from itertools import count

import pytest

from lorenz.sdk import ForgeError
from tests.support.forges.steps import BRANCH, by_text, checked, opened, writes
from tests.support.rig import until
from tests.support.trackers.standin import Response

CAUSES = {
    "server_error": "500",
    "html_page": "502",
    "sign_in_page": "HTML|sign-in page",
    "expired_token": "401",
    "rate_limit": "rate limit",
}
FIX = re.compile(r"\b(check|see|raise|give|again)\b", re.IGNORECASE)


@pytest.fixture(autouse=True)
def no_waits(timing):
    timing.first_retry = 0


def key_of(request):
    return request.method, request.path, tuple(request.query.items()), request.body


def replay_reads(server):
    """Nothing changes from here on, so each request is worked out once. The test makes thousands."""
    handle, replies = server.handle, {}

    def replay(request):
        key = key_of(request), request.headers["If-None-Match"]
        replies[key] = replies.get(key) or handle(request)
        return replace(replies[key])

    server.handle = replay


def troubled_pulls(backend):
    """Two of them. Each fact about the first stands against its merge, or could be mistaken for one in favour."""
    backend.protect(checks=("test", "deploy"))
    head = backend.push(BRANCH)
    number = backend.connect().open(BRANCH, "main", "Add the notes", "")
    other, _ = opened(backend, "lorenz/GT-2")
    backend.ci(head, "passed", "lint")
    backend.ci(head, "failed", log="test_total is off by one\n")
    backend.review(number, "approve", user="outsider")
    backend.review(number, "changes", "No.", user="owner")
    backend.line_comment(number, "Rename this.")
    for each in (number, other):
        checked(backend.connect(), each)
    return number, other


def assert_helpful(error, backend, fault):
    message = str(error)
    assert re.search(backend.name, message, re.IGNORECASE) and re.search(CAUSES.get(fault, ""), message), message
    assert FIX.search(message) and "tracker." not in message and "polling." not in message, message
    assert backend.secret not in message and "<html" not in message, message


@pytest.mark.slow
def test_a_fault_at_any_request_of_a_read_gives_the_whole_truth_or_an_error_that_helps(backend):
    number, other = troubled_pulls(backend)
    replay_reads(server := backend.server)
    (failed,) = (check for check in backend.connect().read(number).checks if check.state == "failed")
    reads = {
        "read": lambda forge: forge.read(number),
        "poll": lambda forge: [list(forge.poll([number, other])) for _ in range(2)],
        "find": lambda forge: (forge.find(BRANCH), forge.find("lorenz/GT-3")),
        "targeting": lambda forge: list(forge.targeting("main")),
        "log": lambda forge: forge.log(failed),
    }

    for name, read in reads.items():
        server.requests.clear()
        truth = read(backend.connect())
        for key in dict.fromkeys(map(key_of, server.requests)):
            for fault in backend.faults:
                if (name, fault) == ("log", "empty_reply"):
                    continue  # A job may well print `{}`.
                forge, case = backend.connect(), f"{name} with {fault} at {key[:3]}"
                server.inject(fault, when=lambda request, key=key: key_of(request) == key)
                try:
                    assert read(forge) == truth, case
                except ForgeError as error:
                    assert_helpful(error, backend, fault)
                server.heal()
                if fault in ("server_error", "empty_reply"):  # A failure and a false success: neither is remembered.
                    assert read(forge) == truth, f"after {case}"


def test_a_change_that_a_failed_poll_met_is_reported_by_the_next(backend, forge):
    numbers = [opened(backend, f"lorenz/GT-{index}")[0] for index in range(2)]
    forge.poll(numbers)

    for allowed in count():
        backend.person_comments(numbers[1], f"Comment {allowed}")
        backend.server.requests.clear()
        backend.server.inject("expired_token", when=lambda _, allowed=allowed: len(backend.server.requests) > allowed)
        with suppress(ForgeError):
            forge.poll(numbers)
            break
        backend.server.heal()
        assert f"Comment {allowed}" in by_text(forge.poll(numbers)[1])

    assert allowed > 1


@pytest.mark.parametrize("fault", ["lost_reply", "garbled_reply"])
def test_a_write_whose_reply_is_lost_is_not_repeated_and_a_look_finds_it(backend, forge, fault):
    backend.push(BRANCH)

    def once(write):
        backend.server.requests.clear()
        backend.server.inject(fault, when=backend.is_write)
        with suppress(ForgeError):
            write()
        backend.server.heal()
        assert len(writes(backend)) == 1

    once(lambda: pytest.fail(f"it made up the number {forge.open(BRANCH, 'main', 'Add the notes', '')}"))
    (number,) = backend.pulls()
    assert forge.find(BRANCH) == number
    once(lambda: forge.comment(number, "Done."))
    assert backend.comments(number) == list(by_text(forge.read(number))) == ["Done."]
    pull = checked(forge, number)
    once(lambda: forge.merge(pull, "squash", "Add the notes", ""))
    until("it is merged", lambda: forge.read(number).state == "merged")  # GitHub merges in the background.


def test_a_write_that_had_no_effect_is_an_error_unless_it_was_only_asked_to_wait(backend, forge):
    number, _ = opened(backend)
    backend.push("release")
    pull = checked(forge, number)
    attempts = (
        lambda: forge.open("release", "main", "Release", ""),
        lambda: forge.comment(number, "Done."),
        lambda: forge.retarget(number, "release"),
        lambda: forge.merge(pull, "squash", "Add the notes", ""),
    )

    for fault in ("server_error", "html_page", "sign_in_page", "expired_token", "rate_limit"):
        backend.server.inject(fault, when=backend.is_write)
        for attempt in attempts:
            with pytest.raises(ForgeError) as raised:
                attempt()
            assert re.search(CAUSES[fault], str(raised.value)) and backend.secret not in str(raised.value)

    backend.server.inject("rate_limit", times=1, when=backend.is_write)
    forge.comment(number, "Done.")
    assert (backend.pulls(), backend.state(number), backend.comments(number)) == ([number], "open", ["Done."])


def test_an_error_hides_a_token_that_the_server_echoes(backend, forge):
    number, _ = opened(backend)
    pull = checked(forge, number)

    for status in (401, 403, 405, 409, 422, 500):
        backend.server.fault_echo = lambda _, status=status: Response({"message": f"Bad {backend.secret}"}, status)
        backend.server.inject("echo")
        for call in (
            lambda: forge.read(number),
            lambda: forge.open(BRANCH, "main", "Again", ""),
            lambda: forge.comment(number, "Done."),
            lambda: forge.merge(pull, "squash", "Add the notes", ""),
        ):
            with pytest.raises(ForgeError) as raised:
                call()
            assert backend.secret not in str(raised.value)


def test_a_server_that_is_silent_is_an_error(backend, forge, timing):
    timing.timeout = 0.02
    backend.server.inject("timeout")

    with pytest.raises(ForgeError, match="timeout"):
        forge.poll([1])
