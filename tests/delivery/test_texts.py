"""Text on its way from a forge to an agent, and back."""

from types import SimpleNamespace

import pytest

from lorenz.delivery.pulls import filtering, logs
from lorenz.delivery.pulls.outgoing import outgoing
from lorenz.ledger.check_logs import read_log
from lorenz.model.forge import ForgeCheck, PullRequest, ReviewComment
from lorenz.model.keywords import closing_words
from lorenz.remote.signature import sign
from lorenz.sdk import ForgeError
from lorenz.workflow.redaction import Redactor

SECRET = "sk-0123456789abcdefghij"
GUARD = Redactor([SECRET])
CHECK = ForgeCheck(id="7", name="test", state="failed")


def stamped(*lines):
    return "".join(f"2026-01-02T03:04:05.1234567Z {line}\r\n" for line in lines)


def test_mistake_4_the_excerpt_has_the_failed_step_s_first_error_and_its_end_and_not_the_clean_up(tmp_path):
    log = stamped(
        *("##[group]Run pip install .", "ERROR: a mirror was slow", "##[group]Run pytest"),
        *(f"test_{number} PASSED" for number in range(3000)),
        "E   \x1b[31mAssertionError: off by one\x1b[0m",
        f"the key is {SECRET[:9]}\x1b[1m{SECRET[9:]}",
        *(f"frame {number} " + "x" * 900 for number in range(500)),
        *("1 failed", "##[error]Process completed with exit code 1."),
        *["Post job cleanup."] * 2000,
    )
    excerpt = logs.Logs().excerpt(SimpleNamespace(log=lambda _: log), GUARD, str(tmp_path), "id-1", CHECK)

    assert "test_2999 PASSED\nE   AssertionError: off by one\nthe key is [REDACTED]" in excerpt.text
    assert excerpt.text.endswith("1 failed\n##[error]Process completed with exit code 1.")
    assert len(excerpt.text) <= logs.MAX_EXCERPT + 10 and "mirror" not in excerpt.text
    whole = read_log(str(tmp_path), "id-1", excerpt.log)
    assert "mirror" in whole and SECRET[9:] not in whole and read_log(str(tmp_path), "id-2", excerpt.log) is None


@pytest.mark.parametrize("log", ["", "it went wrong", "x" * 100_000, "line\n" * 100_000 + "the end"])
def test_a_log_that_names_no_error_gives_its_end(log):
    excerpt = logs.around_first_error(log)
    assert len(excerpt) <= logs.MAX_EXCERPT and excerpt.rstrip("…").endswith(log[-10:])


def test_a_log_that_cannot_be_read_says_so_and_is_tried_again(tmp_path):
    answers = iter([ForgeError("it answered 503"), "FAILED test_total"])

    def log(_):
        if isinstance(answer := next(answers), ForgeError):
            raise answer
        return answer

    reader, forge = logs.Logs(), SimpleNamespace(log=log)
    texts = [reader.excerpt(forge, GUARD, str(tmp_path), "id-1", CHECK).text for _ in range(3)]
    assert texts == ["Its log could not be read: it answered 503", "FAILED test_total", "FAILED test_total"]


def reaching_the_agent(*comments, heard=()):
    usual = {"at": 0, "author": "ada", "text": "Mend it.", "standing": "writer"}
    made = tuple(ReviewComment(id=str(index), **usual | each) for index, each in enumerate(comments))
    pull = PullRequest(number=1, url="", state="open", head="h", base="main", comments=made)
    return filtering.cleaned(pull, heard, ["linter[bot]"], GUARD).comments


@pytest.mark.parametrize(
    "comment",
    [
        {"standing": "outsider"},
        {"standing": "bot", "author": "other[bot]", "path": "a"},
        {"standing": "bot", "author": "linter[bot]"},
        {"standing": "outsider", "author": "linter", "path": "a"},
        {"is_settled": True},
        {"text": sign("!land")},
        {"text": " \n"},
    ],
)
def test_comments_that_steer_nothing(comment):
    assert reaching_the_agent(comment) == ()


def test_comments_are_redacted_and_come_a_bounded_number_at_a_time():
    many = [{"text": f"{SECRET} " + "x" * 50_000, "author": "operator"}] * 40
    first = reaching_the_agent(*many)
    assert 0 < sum(len(each.text) for each in first) < filtering.MAX_COMMENTS + 2 * filtering.MAX_COMMENT
    assert first[0].text.startswith("[REDACTED] ") and first[0].author == "@operator"
    assert reaching_the_agent(*many, heard=[each.id for each in first])[0].id == str(len(first))


@pytest.mark.parametrize("keyword", ["Closes ", "CLOSED: ", "fix:", "_fixed ", "resolves\n", "Implements issue "])
def test_no_keyword_closes_an_issue(keyword):
    for reference in ("#1", "!1", "GH-1", "ENG-12", "acme/web/shop#1", "https://git.example/acme/shop/-/issues/1"):
        assert outgoing(GUARD, keyword + reference) == f"{keyword}item {reference}"


@pytest.mark.parametrize("text", ["See #1", "The prefix #1", "Fixes the cart (#1)", "fix #fff", "fixes utf-8 names"])
def test_other_text_is_left_alone(text):
    assert outgoing(GUARD, text) == text


@pytest.mark.parametrize("text", ["Implement SHA-256", "Fixes UTF-8 names", "fix CVE-2026-1234"])
def test_the_name_of_a_standard_is_no_issue(text):
    assert outgoing(GUARD, text) == text


@pytest.mark.parametrize(
    ("message", "words"),
    [
        ("This does not fix\n#12 yet", "fix #12"),
        ("Fixes #1, and closes acme/web#1", "closes acme/web#1"),
        ("Fixes #1\n\nCloses https://git.example/acme/shop/issues/1", None),
        ("Fix ENG-12, and see #12", None),
    ],
)
def test_a_commit_message_may_close_only_its_own_issue(message, words):
    assert closing_words(message, "1") == words
