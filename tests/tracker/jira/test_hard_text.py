"""Text that once crashed a converter, or took it time that grew faster than the text."""

import pytest

from lorenz.tracker.jira.from_adf import from_adf
from lorenz.tracker.jira.to_adf import to_adf

pytestmark = pytest.mark.capped


@pytest.mark.parametrize("text", ["*" * 2000 + "a" + "*" * 2000, "*a _b " * 500 + "a" + " b_ a*" * 500], ids=len)
def test_emphasis_without_end_is_refused(text):
    with pytest.raises(ValueError, match="nests emphasis too deeply"):
        to_adf(text)


def paragraph(*pieces):
    content = [{"type": "text", "text": text, "marks": [{"type": mark}]} for text, mark in pieces]
    return from_adf({"content": [{"type": "paragraph", "content": content}]})


@pytest.mark.slow
def test_long_texts_from_jira():
    assert paragraph((f"<{':' * 500_000} a", "")) == f"<{':' * 500_000} a"
    assert paragraph((f" {'a' * 500_000}", "code")) == f"` {'a' * 500_000}`"
    assert paragraph(*[("a", "em"), (" ", "")] * 40_000) == " ".join(["*a*"] * 40_000)


def test_a_heading_of_any_level():
    heading = {"type": "heading", "attrs": {"level": 10**10}, "content": [{"type": "text", "text": "a"}]}
    assert from_adf({"content": [heading]}) == "###### a"


def test_thousands_of_quotes_each_followed_by_a_plain_line():
    assert len(to_adf("> ---\nx\n" * 4000)["content"]) >= 4000
