"""Who has standing, long discussions, and what a poll notices and costs."""

import pytest

from lorenz.forges.github import reader
from lorenz.sdk import ForgeError
from tests.support.forges.github.backend import GitHub
from tests.support.forges.protocol import on

pytestmark = on(GitHub)


def test_standing_is_the_present_permission_on_the_repository(backend, forge, repo, pull):
    for user in ("owner", "reviewer", "outsider", "review-bot", "renamed", None):
        repo.comment(pull, user, "Change it")
    repo.comment(pull, "owner", "Imported")["author"]["__typename"] = "Mannequin"

    def standings():
        return [comment.standing for comment in forge.read(pull.number).comments]

    assert standings() == ["writer", "writer", "outsider", "bot", "outsider", "outsider", "outsider"]
    backend.demote("reviewer")
    assert standings()[:2] == ["writer", "outsider"]


def test_a_permission_that_cannot_be_read_makes_nobody_an_outsider(backend, forge, pull):
    backend.review(pull.number, "changes")
    backend.server.inject("server_error", when=lambda request: request.path.endswith("/permission"))

    with pytest.raises(ForgeError, match="status 500"):
        forge.read(pull.number)


def test_every_page_of_threads_replies_and_reviews_is_read(backend, forge, repo, pull):
    threads = [backend.line_comment(pull.number, f"Thread {number}") for number in range(22)]
    for number in range(80):
        repo.reply(pull, threads[-1], "reviewer", f"Reply {number}")
    backend.review(pull.number, "changes")

    seen = forge.read(pull.number)
    assert (len(seen.comments), seen.comments[-1].text) == (102, "Reply 79")
    assert [review.verdict for review in seen.reviews] == ["changes"]

    forge.comment(pull.number, "Done", seen.comments[-1].thread)
    assert threads[-1]["comments"][-1]["body"] == "Done"


def test_a_comment_on_a_line_that_is_gone_keeps_its_first_line(backend, forge, pull):
    backend.line_comment(pull.number, "Why?")["line"] = None

    assert forge.read(pull.number).comments[0].line == 2


def test_a_hidden_comment_asks_for_nothing(forge, repo, pull):
    repo.comment(pull, "reviewer", "Out of date")["isMinimized"] = True

    assert forge.read(pull.number).comments[0].is_settled


def test_texts_that_are_too_long_keep_their_start_and_their_mark(backend, forge):
    backend.push("work")
    text = "Start " + "x" * 70_000 + "<!-- mark -->"

    number = forge.open("work", "main", "t" * 300, text)
    forge.comment(number, text)

    for sent in (backend.texts(number)[1], *backend.comments(number)):
        assert sent.startswith("Start ") and sent.endswith("<!-- mark -->") and "left out a part" in sent


def test_the_next_poll_shows_each_kind_of_change(backend, forge, repo, pull, either_token):
    number = pull.number
    thread, review = backend.line_comment(number, "Why?"), backend.review(number, "approve")
    changes = [
        lambda: backend.ci(pull.head, "pending"),
        lambda: backend.ci(pull.head, "failed"),
        lambda: backend.ci(pull.head, "failed"),
        lambda: repo.set_status(pull.head, "deploy", "PENDING"),
        lambda: repo.set_status(pull.head, "deploy", "SUCCESS"),
        lambda: repo.reply(pull, thread, "reviewer", "And this"),
        lambda: backend.resolve(number, thread),
        lambda: backend.dismiss(number, review),
        lambda: backend.person_comments(number, "One more thing"),
        lambda: backend.push("work"),
        lambda: backend.make_conflict(number),
        lambda: backend.person_closes(number),
    ]
    before, other = forge.poll([number]), backend.connect()

    for change in changes:
        change()
        after = forge.poll([number])
        assert before != after == [other.read(number)]
        before = after


def test_a_change_that_gives_no_sign_shows_when_the_details_are_renewed(backend, forge, repo, pull, monkeypatch):
    first = repo.comment(pull, "reviewer", "Rename it")
    backend.person_comments(pull.number, "Thanks")
    forge.poll([pull.number])
    first["body"] = "Remove it"
    monkeypatch.setattr(reader, "RENEW_AFTER_SECONDS", 0)

    assert forge.poll([pull.number])[0].comments[0].text == "Remove it"


def test_a_push_in_the_middle_of_a_poll_gets_no_checks_of_the_old_head(backend, forge, pull):
    backend.ci(pull.head, "passed")

    def push_before_the_details(request):
        if b"timelineItems" in request.body:
            backend.push("work")
        return False

    backend.server.inject("server_error", when=push_before_the_details)
    (seen,) = forge.poll([pull.number])

    assert (seen.head, seen.checks) == (pull.head, ())


def test_what_a_poll_of_100_costs(backend, forge, monkeypatch):
    """The first poll, a quiet one, and a quiet one that renews a page of details."""
    server, numbers = backend.server, []
    for index in range(100):
        backend.ci(backend.push(f"work-{index}"), "passed")
        numbers.append(backend.person_opens(f"work-{index}"))

    def requests_and_points():
        requests, points = len(server.requests), server.graph.points
        assert len(forge.poll(numbers)) == 100
        return len(server.requests) - requests, server.graph.points - points

    assert requests_and_points() == (27, 48)
    backend.push("main")
    assert requests_and_points() == (4, 8)
    monkeypatch.setattr(reader, "RENEW_AFTER_SECONDS", 0)
    assert requests_and_points() == (6, 12)


def test_a_quiet_poll_with_a_fine_grained_token_takes_one_more_request_and_no_rest_quota(backend, forge):
    backend.server.lacks.add("checks")
    for index in range(5):
        backend.ci(backend.push(f"work-{index}"), "passed")
        backend.person_opens(f"work-{index}")
    forge.poll(backend.pulls())
    requests, spent = len(backend.server.requests), backend.server.spent

    forge.poll(backend.pulls())

    assert (len(backend.server.requests) - requests, backend.server.spent) == (2, spent)


def test_a_spent_graphql_quota_holds_back_only_graphql(backend, forge, pull):
    backend.server.inject("spent_quota", times=1)

    for _ in range(2):
        with pytest.raises(ForgeError, match=r"can go in 3\d{3} s.*forge\.interval_ms"):
            forge.poll([pull.number])

    assert len(backend.server.requests) == 1
    assert forge.find("work") == pull.number


def test_a_repository_that_is_hidden_is_not_one_with_no_pull_requests(backend, pull):
    with pytest.raises(ForgeError, match=r"Check forge\.repo"):
        backend.connect(repo="acme/other").poll([pull.number])


def test_an_approval_s_remark_on_a_line_asks_for_something(backend, forge, pull):
    backend.repository.start_thread(backend.pull(pull.number), "reviewer", "Mend this typo first.", "APPROVED")
    assert [each.is_settled for each in forge.read(pull.number).comments] == [False]
