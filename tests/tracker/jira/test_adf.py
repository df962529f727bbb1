import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lorenz.tracker.jira.from_adf import from_adf
from lorenz.tracker.jira.to_adf import to_adf
from tests.support import specs

WORKPAD = """\
## Plan

- [x] Read `snake_case_name` and **the *whole* spec**
- [ ] Open [the PR](https://example.com/pull/1 "Draft")
  - [ ] Ask [@Ada](accountid:557058:f5)

### Notes

first line
second line, ~~dropped~~, <https://example.com/a_b>

3. third
4. fourth
   - nested
     - deeper

| File | Result |
| --- | --- |
| `a\\|b` | one<br>two |
|  | **ok** |

> quoted
>
> - listed

---

````python
print("```")

x = a * b
````"""


def validate(document):
    specs.validate(document, "adf.schema.json")


def text(words, *marks):
    return {"type": "text", "text": words} | ({"marks": [{"type": mark} for mark in marks]} if marks else {})


def node(kind, *content, **attrs):
    return {"type": kind} | ({"content": list(content)} if content else {}) | ({"attrs": attrs} if attrs else {})


def doc(*content):
    return {"type": "doc", "version": 1, "content": list(content)}


def walk(tree):
    yield tree
    for child in tree.get("content", ()):
        yield from walk(child)


def letters(tree):
    """Each visible character, with its marks."""
    return [
        (letter, sorted(mark["type"] for mark in part.get("marks", ())))
        for part in walk(tree)
        for letter in part.get("text", "")
        if not letter.isspace()
    ]


def test_editing_a_comment_keeps_all_of_its_form():
    stored = to_adf(WORKPAD)
    validate(stored)
    assert from_adf(stored) == WORKPAD
    kinds = [block["type"] for block in stored["content"]]
    assert kinds == [
        *("heading", "taskList", "heading", "paragraph", "orderedList"),
        *("table", "blockquote", "rule", "codeBlock"),
    ]
    assert node("mention", id="557058:f5", text="@Ada") in walk(stored)

    ticked = to_adf(from_adf(stored).replace("- [ ] Open", "- [x] Open"))
    assert [part["attrs"]["state"] for part in walk(ticked) if part["type"] == "taskItem"] == ["DONE", "DONE", "TODO"]


@pytest.mark.parametrize(
    ("typed", "read"),
    [
        ("", ""),
        ("snake_case_name * c[0] in C:\\dir & <div>", None),
        ("- one\n-\n- three", None),
        ("- [ ]\n- [X] done", "- [ ]\n- [x] done"),
        ("- [ ] task\n- plain", "- [ ] task\n\n- plain"),
        ("- [ ] task\n  - note\n- [ ] next", "- [ ] task\n\n- note\n\n- [ ] next"),
        ("- one\n\n* other list", None),
        ("0) zero", "0. zero"),
        ("See https://example.com/pull/7.", "See <https://example.com/pull/7>."),
        ("![shot](https://example.com/a.png)", "[shot](https://example.com/a.png)"),
        ("**`code`**", "`code`"),
        ("- # title\n\n  > quote", "- **title**\n\n  quote"),
        ("> | a | b |\n> |---|---|\n> | 1 | 2 |", "> a | b\n>\n> 1 | 2"),
        ("> - [x] done", "> - \\[x] done"),
        ("# Title\r\n\r\n- [ ] saved on Windows\r\n", "# Title\n\n- [ ] saved on Windows"),
    ],
)
def test_markdown_as_people_type_it(typed, read):
    validate(to_adf(typed))
    assert from_adf(to_adf(typed)) == (typed if read is None else read)


def test_what_only_jira_s_editor_makes_is_read_as_text():
    written = doc(
        node("panel", node("paragraph", text("Careful ", "strong"), text("now", "underline")), panelType="warning"),
        node(
            "paragraph",
            node("status", text="BLOCKED", color="red"),
            text(" until "),
            node("date", timestamp="1767225600000"),
            node("emoji", shortName=":tada:", text="🎉"),
            node("inlineCard", url="https://example.com/browse/A-1"),
        ),
        node("expand", node("paragraph", text("hidden")), title="Log"),
        node("mediaSingle", node("media", type="file", id="f1", collection="c", alt="crash.png"), layout="center"),
    )
    validate(written)
    assert from_adf(written) == (
        "> **Careful** now\n\nBLOCKED until 2026-01-01🎉<https://example.com/browse/A-1>\n\n"
        "**Log**\n\nhidden\n\n(attachment: crash.png)"
    )


def test_nesting_that_would_lose_text_is_refused():
    with pytest.raises(ValueError, match="too deeply"):
        to_adf("> " * 200 + "lost")


PIECES = [
    *(
        "a",
        "b c",
        "1",
        " ",
        "  ",
        "\n",
        "\n\n",
        "*",
        "**",
        "_",
        "`",
        "```",
        "~~",
        "\\",
        "|",
        "#",
        "# ",
        "- ",
        "1. ",
        "> ",
    ),
    *("[", "]", "(", ")", "!", "<", ">", "&amp;", ":", "=", "---", "[ ] ", "[x] ", "[l](u)", "| a |\n|-|\n"),
]
MARKDOWN = st.lists(st.sampled_from(PIECES), max_size=14).map("".join)
PLAIN = st.lists(st.sampled_from([piece for piece in PIECES if "\n" not in piece]), min_size=1, max_size=8).map("".join)


@pytest.mark.slow
@settings(max_examples=150)
@given(MARKDOWN)
def test_any_markdown_gives_valid_adf(api_specs, markdown):
    validate(to_adf(markdown))


@pytest.mark.slow
@settings(max_examples=250)
@given(st.lists(PLAIN, min_size=1, max_size=3))
def test_text_that_looks_like_markdown_stays_text(lines):
    written = doc(node("paragraph", *(part for line in lines for part in (text(line), node("hardBreak")))))
    assert letters(to_adf(from_adf(written))) == letters(written)


@pytest.mark.slow
@settings(max_examples=250)
@given(PLAIN, PLAIN, PLAIN, st.sampled_from(["strong", "em", "strike", "code"]))
def test_a_mark_keeps_its_place_whatever_is_beside_it(before, marked, after, mark):
    written = doc(node("paragraph", text(before), text(marked, mark), text(after)))
    assert letters(to_adf(from_adf(written))) == letters(written)
