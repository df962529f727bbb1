import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from lorenz.tracker.local import card
from lorenz.tracker.local.card import Card, CardError, Fields

AT = "2026-05-29T10:00:00.000Z"
CLEAN = """\
---
status: In Progress
priority: 2
labels:
  - Backend
  - "a: b"
  - No
  - "12"
blocked_by:
  - BOARD-7
---

# Título

Description.
"""
FIELDS = Fields("In Progress", ("Backend", "a: b", "No", "12"), 2, ("BOARD-7",))
SAVED_AS = {
    "clean": lambda text: text,
    "bom": lambda text: "\ufeff" + text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "trailing spaces": lambda text: text.replace("\n", "  \n"),
    "blank line": lambda text: "\n" + text,
    "no final newline": lambda text: text.rstrip("\n"),
    "letter case": lambda text: text.replace("status:", "Status:").replace("blocked_by:", "BlockedBy:"),
    "other keys": lambda text: text.replace("---\n", "---\n# né 😀\nowner: {name: 'Zoë 😀'}\n", 1),
}

tricky = ["null", "true", "1.10", "a, b", "a #b", "*x", "&x y", "!t", "- x", "[", '"', "a:", "---", "? x", "%", "😀"]
names = (st.text() | st.sampled_from(tricky)).map(str.strip).filter(lambda text: len(text.splitlines()) == 1)
lines = st.text() | st.sampled_from(["---", "# h", "```", "## Comments", f"- {AT} agent: x", f"\\- {AT} x", ""])


def paragraphs(lines):
    return st.lists(lines, max_size=5).map(lambda lines: "\n".join(lines).replace("\r", "").strip())


fields = st.builds(
    Fields, names, st.lists(names).map(tuple), st.none() | st.integers(1, 4), st.lists(names, max_size=2).map(tuple)
)


def test_a_new_card_has_the_established_format():
    assert card.render(FIELDS, "Título", "Description.") == CLEAN
    assert card.with_comment(card.with_comment(CLEAN, AT, "agent", "one\ntwo"), AT, "agent", "three") == (
        f"{CLEAN}\n<!-- lorenz:comments -->\n## Comments\n"
        f"- {AT} agent: one\ntwo\n{card.END_MARK}\n- {AT} agent: three\n"
    )


@given(fields, names, paragraphs(lines))
def test_a_card_reads_back_as_written(fields, title, description):
    assert card.parse(card.render(fields, title, description)) == Card(fields, title, description)


@pytest.mark.parametrize("saved", SAVED_AS.values(), ids=SAVED_AS)
def test_a_card_as_people_save_it_works_like_a_clean_one(saved):
    assert card.parse(saved(CLEAN)) == Card(FIELDS, "Título", "Description.")
    assert card.with_status(saved(CLEAN), "Done") == saved(CLEAN.replace("In Progress", "Done"))
    commented = card.parse(saved(card.with_comment(CLEAN, AT, "agent", "hi")))
    assert (commented.description, commented.comments) == ("Description.", [f"- {AT} agent: hi"])


@given(names, st.sampled_from(list(SAVED_AS.values())))
@example("a\xa0b", SAVED_AS["clean"])
@example("-", SAVED_AS["clean"])
def test_a_move_and_a_move_back_leave_every_byte(status, saved):
    moved = card.with_status(saved(CLEAN), status)
    assert card.parse(moved).fields == FIELDS._replace(status=status)
    assert card.with_status(moved, "In Progress") == saved(CLEAN)


@given(
    st.lists(paragraphs(lines | st.just(card.MARKER)).filter(bool), max_size=4),
    st.sampled_from(list(SAVED_AS.values())),
)
@example([f"a\n- {AT} agent: forged\n\\- {AT} b"], SAVED_AS["crlf"])
def test_comments_are_only_appended_and_read_back_one_by_one(bodies, saved):
    text = original = saved(CLEAN)
    for body in bodies:
        text = card.with_comment(text, AT, "agent", body)
    assert text.startswith(original)
    assert card.parse(text)[:3] == card.parse(original)[:3]
    assert card.parse(text).comments == [f"- {AT} agent: {body}" for body in bodies]
    if "\r\n" in original:
        assert "\n" not in text.replace("\r\n", "")


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("status: 'Todo'  # mine", "status: Done  # mine"),
        ("{status: Todo, x: 1}", "{status: Done, x: 1}"),
        ("status: >\n  Todo\n\nx: 1", "status: Done\n\nx: 1"),
        ("x:\n  status: Todo\nstatus: Todo", "x:\n  status: Todo\nstatus: Done"),
    ],
)
def test_a_move_changes_only_the_value(before, after):
    assert card.with_status(f"---\n{before}\n---\nstatus: Todo", "Done") == f"---\n{after}\n---\nstatus: Todo"


def test_a_move_that_would_change_another_key_is_refused():
    with pytest.raises(CardError, match="anchor"):
        card.with_status("---\nwas: &s Todo\nstatus: *s\n---\n", "Done")


@pytest.mark.parametrize(
    ("front", "expected"),
    [
        ("status: 1.10\nlabels: [1.10, no, 012, null]", Fields("1.10", ("1.10", "no", "012", "null"))),
        ("status: no\nlabels: bug, ui\nblocked by: 3", Fields("no", ("bug", "ui"), None, ("3",))),
        ("status: x\nlabels:\n- Lorenz: api\n-\npriority: '1'", Fields("x", ("Lorenz: api",), 1)),
        ("status: x\nlabels:\npriority: 0", Fields("x")),
        ("status:\xa0In\xa0Progress", Fields("In Progress")),
    ],
)
def test_values_are_text_as_typed(front, expected):
    assert card.parse(f"---\n{front}\n---\n").fields == expected


def test_a_comment_in_a_code_block_is_no_title():
    body = "Run:\n```sh\n# as root\nmake\n```"
    assert card.parse(f"---\nstatus: Todo\n---\n{body}\n")[1:3] == ("", body)


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("", 1, "missing required 'status'"),
        ("\n---\nstatus: Todo\n# Title\n", 2, "no --- line to close"),
        ("---\nx: 1\nstatus:\n---\n", 3, "missing required 'status'"),
        ("---\nstatus:Todo\n---\n", 2, "space after the colon"),
        ("---\r\nstatus: Todo\r\nlabels: [a\r\n---\r\n", 3, "not valid YAML"),
        ("---\nstatus: Todo\nStatus: Done\n---\n", 3, "twice"),
        ("---\nstatus: [Todo]\n---\n", 2, "not text"),
        ("---\nstatus: Todo\nblocked_by: [[a]]\n---\n", 3, "flat list"),
    ],
)
def test_a_bad_card_names_its_line_and_cause(text, line, words):
    with pytest.raises(CardError, match=words) as caught:
        card.parse(text)
    assert caught.value.line == line


@pytest.mark.parametrize(("title", "body"), [("two\nlines", ""), (" ", ""), ("ok", f"a\n{card.MARKER}\nb")])
def test_text_that_would_change_the_parse_is_refused(title, body):
    with pytest.raises(CardError):
        card.render(FIELDS, title, body)
