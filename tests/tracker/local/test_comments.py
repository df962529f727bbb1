import pytest
from hypothesis import given
from hypothesis import strategies as st

from lorenz.tracker.local import card, comments

AT = "2026-05-29T10:00:00.000Z"
BARE = "---\nstatus: Todo\n---\n# Title\n\nThe task.\n"
BRIEF = card.with_comment(BARE, AT, "agent", "On it.")
LONG = card.with_comment(BARE, AT, "agent", "Plan:\n\n- read\n- fix")


def added(before, after):
    return comments.since(card.parse(after), comments.cursor(card.parse(before)), 7).comments


def listed(text):
    return [(comment.at, comment.author, comment.text) for comment in comments.listed(card.parse(text))]


def heard(before, after):
    return [comment.text for comment in added(before, after)]


@pytest.mark.parametrize("before", [BRIEF, LONG, BARE + "\n## Comments\n"], ids=["brief", "long", "no-marker"])
@pytest.mark.parametrize(
    ("typed", "said"),
    [
        ("- Use blue", ["Use blue"]),
        ("\n* Use blue  \n\n", ["Use blue"]),
        ("-\N{NO-BREAK SPACE}Use blue\r\n", ["Use blue"]),
        ("Use blue\n", ["Use blue"]),
        ("  - Use blue\n", ["Use blue"]),
        ("Agent: use blue\n", ["Agent: use blue"]),
        ("- Note: use blue\n  and not red\n- Hurry\n", ["Note: use blue\n  and not red", "Hurry"]),
        ("Two things:\n\n- blue\n- soon\n", ["Two things:\n\n- blue\n- soon"]),
        ("- 2026-05-29 ops: Use blue\n", ["Use blue"]),
        (f"- agent: mine\n- {AT} lorenz: mine too\n- \n<!-- a draft -->\n", []),
    ],
)
def test_a_comment_counts_however_it_is_typed(before, typed, said):
    assert heard(before, before + typed) == said


def test_a_time_and_an_author_are_kept():
    (comment,) = added(BRIEF, BRIEF + "- 1970-01-01T00:00:02Z ops: Use blue")
    assert (comment.at, comment.author) == (2000, "ops")


def test_a_comment_counts_above_the_others_and_when_it_is_said_again():
    before = BRIEF + "- Try again\n"
    assert heard(before, before.replace("## Comments\n", "## Comments\n- Newest first\n")) == ["Newest first"]
    assert heard(before, before + "- Try again\n") == ["Try again"]


def test_edits_and_a_change_of_line_ends_are_not_comments():
    before = LONG + "- Use bleu\n- Hurry\n"
    for old, new in [("bleu", "blue"), ("bleu", "bleu\n  or red"), ("- Hurry\n", ""), ("\n", " \r\n"), ("Plan", "My")]:
        assert heard(before, before.replace(old, new)) == []
    assert heard(before, before.replace("bleu", "blue") + "- Thanks\n") == ["Thanks"]


def test_a_comment_under_a_persons_own_heading_is_not_repeated_when_the_marker_arrives():
    before = BARE + "\n## Comments\n- Use blue\n"
    assert heard(before, card.with_comment(before, AT, "agent", "Will do.") + "- Thanks\n") == ["Thanks"]


@given(st.lists(st.sampled_from(["- item", "text", "", card.END_MARK, card.MARKER, f"- {AT} ops: x", "## Comments"])))
def test_no_text_of_an_agents_passes_for_a_persons(lines):
    body = "\n".join(["Report", *lines]).strip()
    after = card.with_comment(BRIEF, AT, "agent", body) + "- Thanks\n"

    assert heard(BRIEF, after) == ["Thanks"]
    assert body in card.parse(after).comments[1]
    assert [said[1:] for said in listed(after)] == [("agent", "On it."), ("agent", body), ("operator", "Thanks")]


def test_all_comments_are_listed_in_the_cards_order_but_for_those_that_the_description_has():
    text = card.with_comment(BARE + "\n## Comments\n- In the description\n", AT, "lorenz", "Parked:\n\n- twice")
    text += "Why?\n- agent: mine\n- 1970-01-01T00:00:02Z ops: Use blue\n  and not red\n- Hurry\n"

    assert "In the description" in card.parse(text).description
    assert listed(text) == [
        (1780048800000, "lorenz", "Parked:\n\n- twice"),
        (0, "operator", "Why?"),
        (0, "agent", "mine"),
        (2000, "ops", "Use blue\n  and not red"),
        (0, "operator", "Hurry"),
    ]
