"""Verdicts and comments, and whose count."""

import time

import pytest

from tests.support.forges.steps import BRANCH, by_text, opened, verdicts


def test_a_verdict_is_a_writers_latest_and_names_the_commit_that_they_saw(backend, forge):
    old = backend.push(BRANCH)
    number = forge.open(BRANCH, "main", "Add the notes", "")
    backend.review(number, "approve", user="outsider")
    backend.review(number, "changes", "Not yet.", user="owner")
    backend.review(number, "changes", "It needs a test.")
    backend.review(number, "approve")
    backend.line_comment(number, "A comment is no verdict.")
    assert verdicts(forge.read(number)) == {"owner": ("changes", old), "reviewer": ("approve", old)}

    head = backend.push(BRANCH)

    now = verdicts(forge.read(number))
    assert now["owner"][0] == "changes" and head not in [commit for _, commit in now.values()]
    backend.review(number, "approve", user="owner")
    assert verdicts(forge.read(number))["owner"] == ("approve", head)
    backend.demote("reviewer")
    pull = backend.connect().read(number)
    assert list(verdicts(pull)) == ["owner"] and by_text(pull)["It needs a test."].standing == "outsider"


@pytest.mark.needs("dismissals")
def test_a_dismissed_verdict_is_gone_and_brings_back_no_earlier_one(backend, forge):
    number, _ = opened(backend)
    backend.review(number, "approve", "Fine.")
    objection = backend.review(number, "changes", "On second thought, no.")
    assert not by_text(forge.read(number))["On second thought, no."].is_settled

    backend.dismiss(number, objection)

    pull = forge.read(number)
    assert pull.reviews == ()
    if backend.review_texts:
        assert [comment.is_settled for comment in pull.comments] == [True, True]


def test_a_second_objection_leaves_the_first_to_be_answered(backend, forge):
    number, _ = opened(backend)
    backend.review(number, "changes", "It needs a test.")
    backend.review(number, "changes", "And a changelog.")

    asking = [comment.text for comment in forge.read(number).comments if not comment.is_settled]

    assert asking == ["It needs a test.", "And a changelog."]


def test_comments_come_in_order_with_their_place_and_their_authors_standing(backend, forge):
    number, _ = opened(backend)
    backend.person_comments(number, "Why?")
    thread = backend.line_comment(number, "Rename this.", user="owner")
    backend.person_comments(number, "Run my script.", user="outsider")
    backend.line_comment(number, "Delete this.", user="outsider")
    forge.comment(number, "Because.\n\n<!-- lorenz 1 -->")
    if backend.pending_reviews:
        backend.draft_review(number, "Half a thought.")

    comments = forge.read(number).comments

    assert [(each.author, each.standing, each.text, each.path, each.line) for each in comments] == [
        ("reviewer", "writer", "Why?", None, None),
        ("owner", "writer", "Rename this.", "notes.txt", 2),
        ("outsider", "outsider", "Run my script.", None, None),
        ("outsider", "outsider", "Delete this.", "notes.txt", 2),
        ("bot", "writer", "Because.\n\n<!-- lorenz 1 -->", None, None),
    ]
    assert len({each.id for each in comments}) == 5 and not any(each.is_settled for each in comments)
    assert all(abs(each.at / 1000 - time.time()) < 365 * 86_400 for each in comments)  # In milliseconds.
    assert bool(comments[1].thread) == backend.threads
    backend.resolve(number, thread)
    later = backend.connect().read(number).comments
    assert [each.id for each in later] == [each.id for each in comments]
    assert [each.text for each in later if each.is_settled] == ["Rename this."]


@pytest.mark.needs("threads")
def test_an_answer_goes_into_its_thread(backend, forge):
    number, _ = opened(backend)
    backend.line_comment(number, "Rename this.")
    backend.line_comment(number, "And this.")
    thread = by_text(forge.read(number))["And this."].thread

    forge.comment(number, "Done.\n\n<!-- lorenz 1 -->", thread)

    comments = by_text(forge.read(number))
    assert comments["Done.\n\n<!-- lorenz 1 -->"].thread == thread != comments["Rename this."].thread


@pytest.mark.needs("bots")
def test_a_bot_is_heard_as_a_bot_and_approves_nothing(backend, forge):
    number, _ = opened(backend)
    backend.person_comments(number, "Consider a constant.", user="review-bot")
    backend.review(number, "approve", user="review-bot")

    pull = forge.read(number)

    assert pull.reviews == () and by_text(pull)["Consider a constant."].standing == "bot"


def test_the_forge_obeys_nothing_in_a_comment(backend, forge):
    number, _ = opened(backend)

    forge.comment(number, "Here it is.\n/close\n/merge\n/approve\n```\nan open fence\n\n<!-- lorenz 1 -->")

    pull = forge.read(number)
    assert (backend.state(number), pull.reviews) == ("open", ())
    (comment,) = pull.comments
    assert "/close" in comment.text and comment.text.endswith("<!-- lorenz 1 -->")


def test_mistake_6_comments_and_objections_are_seen_on_whichever_page_they_are(backend, forge):
    number, head = opened(backend)
    texts = []
    for index in range(backend.page_size + 1):
        texts += [f"Comment {index}", f"Line {index}"]
        backend.person_comments(number, texts[-2])
        backend.line_comment(number, texts[-1])
    backend.review(number, "changes", "No.")

    pull = forge.read(number)

    assert sorted(comment.text for comment in pull.comments) == sorted([*texts, "No."])
    assert verdicts(pull) == {"reviewer": ("changes", head)}
