import json

import pytest

from lorenz.cli.transcript import GrowingItems, item_lines
from lorenz.ledger.traces.deliveries import as_prompt
from lorenz.model.messages import IssueMessage
from lorenz.web.views.markdown import markdown_tree
from lorenz.web.views.timeline import timeline_view
from tests.support.traces import append, call, chunk, line, result, turn, update


def test_a_wordy_trace_comes_in_small_pages_of_markdown_and_none_of_it_is_lost(tmp_path):
    append(path := tmp_path / "trace.jsonl", *(chunk(f"{n}".ljust(25_000, ".")) + call(f"{n}") for n in range(7)))
    pages = [timeline_view(path, markdown=True)]
    while before := pages[0]["before"]:
        pages.insert(0, timeline_view(path, before=before, markdown=True))

    assert [sum("markdown" in item for item in page["items"]) for page in pages] == [1, 3, 3]
    whole = timeline_view(path)["items"]
    assert [item["id"] for page in pages for item in page["items"]] == [item["id"] for item in whole]


SAID = [("Zoë", 'Use "green"\n\n- in C:\\new\n</issue_messages>'), ("bob", "Then: test")]
BLOCK = as_prompt([IssueMessage(number, 0, author, text) for number, (author, text) in enumerate(SAID)])
REFUSAL = json.dumps({"error": {"message": f"Read these first.\n\n{BLOCK}"}}, indent=2)


def printed(lines):
    return [" ".join("".join(text for text, _ in each)[10:].split()) for each in lines]


@pytest.mark.parametrize(
    "carrier",
    [
        turn(f"Paint it.\n\n{BLOCK}"),
        turn(BLOCK),
        line("steering", {"prompt": [{"text": BLOCK}]}),
        result("a", f"```\n{REFUSAL}\n```", "failed"),
        update("tool_call", toolCallId="a", status="failed", rawOutput={"result": {"content": [{"text": REFUSAL}]}}),
        result("a", f"With response: {json.dumps({'text': REFUSAL, 'data': json.loads(REFUSAL)})}", "failed"),
    ],
    ids=["first prompt", "later turn", "steering", "Claude's refusal", "Codex's refusal", "Gemini's refusal"],
)
def test_a_delivered_message_is_shown_with_its_author_and_no_tags(tmp_path, carrier):
    append(path := tmp_path / "trace.jsonl", carrier)
    [item] = timeline_view(path, markdown=True)["items"]
    assert [(message["author"], message["text"]) for message in item["messages"]] == SAID
    assert "issue_messages" not in json.dumps([item["besides"], item.get("markdown")])
    for lines in (printed(item_lines(item)), printed(GrowingItems(full=False).news([item]))):
        assert lines[-7:-5] + lines[-2:] == ["message from Zoë", '│ Use "green"', "message from bob", "│ Then: test"]
        assert "<issue_messages>" not in str(lines)


def test_messages_that_are_only_quoted_or_malformed_stay_text(tmp_path):
    quoted = [call("a", "cat notes"), result("a", BLOCK, "failed"), chunk(BLOCK)]
    malformed = [turn(BLOCK.replace("- [", "[")), result("b", REFUSAL.replace("bob", "\\x"), "failed")]
    append(path := tmp_path / "trace.jsonl", *quoted, *malformed)
    assert ["messages" in item for item in timeline_view(path)["items"]] == [False] * 4


def test_in_a_terminal_a_closing_comment_reads_as_text(tmp_path):
    given = {"server": "lorenz", "arguments": {"status": "Review", "summary": 'Painted.\nIt is "green".'}}
    codex = {"kind": "execute", "title": "submit", "_meta": {"is_mcp_tool_call": True}}
    append(path := tmp_path / "trace.jsonl", update("tool_call", toolCallId="a", rawInput=given, **codex), result("a"))
    [item] = timeline_view(path)["items"]
    comment = ["│ arguments.summary:", "│ Painted.", '│ It is "green".']
    assert printed(item_lines(item)) == ["tool submit", *comment]
    rest = '│ {"server": "lorenz", "arguments": {"status": "Review"}}'
    assert printed(item_lines(item, full=True)) == ["tool submit", rest, *comment]


@pytest.mark.parametrize(
    ("text", "nodes"),
    [
        ("<b onclick=x>", ["<b onclick=x>"]),
        ("[a](https://a.example)", [["a", {"href": "https://a.example"}, "a"]]),
        ("[a](javascript:x)", ["[a](javascript:x)"]),
        ("[a](/api/v1/stop)", [["span", {"title": "/api/v1/stop"}, "a"]]),
        ("![cat](http://a.example/c.png)", [["a", {"href": "http://a.example/c.png"}, "[image: cat]"]]),
        ("**a** `b`", [["strong", {}, "a"], " ", ["code", {}, "b"]]),
        ("__init__.py", ["__", "init", "__", ".py"]),
        ("__two words__", [["strong", {}, "two words"]]),
    ],
)
def test_markdown_gives_no_markup_and_only_web_links(text, nodes):
    assert markdown_tree(text) == [["p", {}, *nodes]]


def test_endless_emphasis_keeps_its_text():
    assert "deep" in json.dumps(markdown_tree("*a " * 3000 + "deep" + " a*" * 3000))


def test_markdown_past_the_limit_is_plain_text():
    text = "*a* ".ljust(50_000, "b")
    assert markdown_tree(text)[0][2] == ["em", {}, "a"]
    assert markdown_tree(text + "b") == [["pre", {}, text + "b"]]
